"""The compiled square-root Kalman filter and smoother.

    step       predict and innovate: start here
    single     one step, called from Python
    sequence   the same two over many steps and tracks, and the smoother
    packing    how a model and a belief are laid out in one array each
    sigma      the unscented transform
    perfect    what sensors and moves without noise need
    algebra    a matrix product and a QR factorization
    matrices   the two layouts that all of this is compiled for
    numbers    the arithmetic that both layouts allow

A covariance P is held as a root U with P = U'U: each row of U is one independent source of
uncertainty. No kernel depends on a size, so each is compiled once for each layout.
"""
