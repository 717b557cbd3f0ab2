"""What a log may hold."""

MAX_BEAMS = 20_000
# Each different geometry costs a laser model.
MAX_GEOMETRIES = 64
# Metres from the origin: beyond any map projection, and far from overflow.
MAX_COORDINATE = 1e9
# Metres. A laser that states a longer range, or an infinite one, is given this.
MAX_RANGE = 1000.0
