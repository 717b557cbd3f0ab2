"""The compiled square-root Kalman filter and smoother.

    step       predict and innovate: start here
    single     one step, called from Python
    sequence   the same two over many steps and tracks, and the smoother
    abreast    tracks with gaps of their own, one in each lane
    packing    how a model and a belief are laid out in one array each
    sigma      the unscented transform
    perfect    what sensors and moves without noise need
    algebra    a matrix product and a QR factorization
    lanes      the vector type that they are written in
    memory     scratch space for a single step

A covariance P is held as a root U with P = U'U: each row of U is one independent source of
uncertainty. No kernel depends on a size, so each is compiled once.
"""
