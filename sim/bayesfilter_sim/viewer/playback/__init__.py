"""Running a scenario for the window: time, history, and what there is to show of each step."""
