"""The filters of `bayesfilter.textbook` in a scenario, and a student's solution in their place."""
