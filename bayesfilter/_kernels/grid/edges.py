"""What happens to mass at the end of an axis or at a wall, as the kernels number it."""

# EXTEND is the transpose of CLAMP, which smoothing needs: it reads the edge cell for all beyond.
WRAP, DROP, CLAMP, EXTEND = range(4)
STOP, STAY = range(4, 6)

EDGES = {"clamp": CLAMP, "drop": DROP}
WALLS = {"stop": STOP, "stay": STAY, "drop": DROP}
