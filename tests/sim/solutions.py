"""Right answers to the three exercises, written from their templates alone."""

HISTOGRAM = """
import numpy as np

def predict(probabilities, transition):
    return probabilities @ transition

def innovate(probabilities, likelihood):
    probabilities *= likelihood
    return probabilities / probabilities.sum()
"""

KALMAN = """
import numpy as np

def predict(mean, cov, F, u, Q):
    return F @ mean + u, F @ cov @ F.T + Q

def innovate(mean, cov, z, H, R):
    K = cov @ H.T @ np.linalg.inv(H @ cov @ H.T + R)
    return mean + K @ (z - H @ mean), (np.eye(len(mean)) - K @ H) @ cov
"""

PARTICLES = """
import numpy as np

def predict(states, weights, picks, motion, noise):
    parents = np.searchsorted(np.cumsum(weights), picks)
    return states[parents] + motion + noise, np.ones(len(states)) / len(states)

def innovate(weights, likelihood):
    weights = weights * likelihood
    return weights / weights.sum()
"""

RIGHT = {"histogram": HISTOGRAM, "kalman": KALMAN, "particles": PARTICLES}
