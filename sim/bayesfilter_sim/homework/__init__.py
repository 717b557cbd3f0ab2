"""Setting an exercise, and grading a folder of solutions to it."""
