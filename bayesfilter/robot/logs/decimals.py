"""Long rows of decimal numbers, which are nearly all that a CARMEN log holds."""

import numpy as np

from bayesfilter._kernels.compiling import kernel
from bayesfilter.protocols import Array

# With at most this many digits, both the digits and the power of ten are exact floats, so that
# their quotient is correctly rounded.
EXACT_DIGITS = 15
ZERO, POINT, MINUS, SPACE, TAB = b"0.- \t"


def parse_numbers(text: str) -> Array:
    """``[float(word) for word in text.split()]``, about ten times faster on plain decimals."""
    values = np.empty(len(text) // 2 + 1)
    count = _plain_decimals((text + " ").encode(), values)
    return values[:count] if count >= 0 else np.array(text.split(), dtype=np.float64)


@kernel()
def _plain_decimals(text: bytes, values: Array) -> int:
    """Fill `values` and return their count, or -1 at a word that is not like -12.345."""
    count = length = digits = whole = 0
    scale, point = 1.0, False
    for index in range(len(text)):
        byte = text[index]
        if ZERO <= byte <= ZERO + 9:
            whole = 10 * whole + (byte - ZERO)
            digits += 1
            if point:
                scale *= 10.0
        elif byte == SPACE or byte == TAB:  # noqa: SIM109
            if length:
                if not 0 < digits <= EXACT_DIGITS:
                    return -1
                values[count] = whole / scale
                count += 1
            length = digits = whole = 0
            scale, point = 1.0, False
            continue
        elif byte == POINT and not point:
            point = True
        elif byte == MINUS and not length:
            scale = -1.0
        else:
            return -1
        length += 1
    return count
