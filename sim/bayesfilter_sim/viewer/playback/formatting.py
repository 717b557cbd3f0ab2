"""Numbers as the window writes them."""

import numpy as np

NBSP = "\N{NO-BREAK SPACE}"


def rounded(value: float, digits: int = 2) -> str:
    """To about `digits` significant figures, with an exponent only where it must have one."""
    if value and not 1e-4 <= abs(value) < 1e7:
        text = f"{value:.{digits - 1}e}"
    elif abs(value) >= 10 ** (digits - 1):
        text = f"{value:,.0f}"
    else:
        text = np.format_float_positional(value, digits, fractional=False, trim="-")
    return text.replace("-", "\N{MINUS SIGN}")


def fixed(value: float, decimals: int) -> str:
    """To so many decimals, and with no sign if that makes it zero."""
    return f"{round(value, decimals) + 0.0:.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def percent(share: float, digits: int = 2) -> str:
    """A probability. One that is merely near 1 is never rounded up to it."""
    if 0 < share < 1e-6:
        return "<0.0001%"
    if 0.995 <= share < 0.9995:
        return f"{share:.1%}"
    return f"{rounded(100 * share, digits)}%"


def metres(length: float) -> str:
    """A length, in centimetres if it is short."""
    return f"{rounded(100 * length)}{NBSP}cm" if length < 0.995 else f"{rounded(length)}{NBSP}m"
