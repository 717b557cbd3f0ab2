"""Running a scenario for the window: pacing, rewinding, and a snapshot of each step to draw."""
