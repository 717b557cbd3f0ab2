"""The compiled square-root Kalman filter and smoother.

    step         predict and innovate: start here
    single       one step, called from Python
    sequence     many steps and tracks, and the smoother
    packing      how a model and a belief are laid out in one array each
    sigma        the unscented transform
    zero_noise   telling variance from rounding, for sensors and moves without noise
    algebra      a matrix product and a QR factorization
    matrices     the plain and the batched layout, for each of which all of this is compiled
    numbers      the arithmetic that both layouts allow

A covariance P is held as a square root U with P = U'U, where the prime is a transpose. Each row of
U is one independent source of uncertainty. No kernel is specialized to a size of state.
"""
