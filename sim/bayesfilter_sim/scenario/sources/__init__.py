"""Where the motion and the readings of a run come from: a simulated robot, or a recorded log."""
