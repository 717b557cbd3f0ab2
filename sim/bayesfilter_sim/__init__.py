"""The simulator: scenario -> world -> runner -> metrics, with the window and reports on top."""
