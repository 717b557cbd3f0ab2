"""Motion and sensor models of a robot on a floor."""
