"""Angles, covariance matrices and Jacobians."""
