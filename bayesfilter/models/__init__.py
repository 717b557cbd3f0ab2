"""Motion and sensor models. Calling one with its data gives what a belief consumes."""
