"""What is kept of finished runs, and its summary over seeds."""
