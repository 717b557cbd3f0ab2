"""The parts of the window. Each is a function that draws the latest moment into a rectangle."""
