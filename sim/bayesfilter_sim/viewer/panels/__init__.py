"""The parts of the window. Each is a function that draws the latest snapshot into a rectangle."""
