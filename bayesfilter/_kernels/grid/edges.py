"""What happens to mass at the end of an axis or at a wall, as the kernels number it."""

# At the end of an axis, mass comes in at the other end, is lost, or stays in the edge cell.
WRAP, DROP, CLAMP = range(3)
# The transpose of CLAMP, for smoothing: every cell beyond the edge reads as the edge cell.
EXTEND = 3
# At a wall, a move ends on the last free tile, or does not happen.
STOP, STAY = range(4, 6)

EDGES = {"clamp": CLAMP, "drop": DROP}
WALLS = {"stop": STOP, "stay": STAY, "drop": DROP}
