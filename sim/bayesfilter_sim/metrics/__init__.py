"""From frames to arrays, verdicts on expectations, and a diagnosis of the assumed noise."""
