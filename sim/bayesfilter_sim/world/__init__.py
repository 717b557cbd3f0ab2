"""Where the robot is and what really happens to it, simulated or replayed from a log."""
