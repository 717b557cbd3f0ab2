"""The one way that this project compiles a hot loop."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from bayesfilter._kernels import angles
from bayesfilter._kernels.cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])

# False under NUMBA_DISABLE_JIT, when kernels run as plain Python.
COMPILES = not numba.config.DISABLE_JIT
# Lets sums vectorize and fuse, while infinities and NaN keep their meaning.
REORDER = {"reassoc", "contract", "nsz", "arcp"}
# Nothing here calls a kernel through a C pointer, and that wrapper is a tenth of the compile time.
DEFAULTS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# numba compiles a kernel anew for each constant that it is passed, unless it is wrapped in this.
variable: Callable[[int], int] = numba.types.intp


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile on first use, cache on disk, and release the GIL. Options go to `numba.njit`."""

    def decorate(function: Function) -> Function:
        jit = partial(numba.njit, **DEFAULTS | options)
        return cast(Function, cached(jit, function))

    return decorate


def helper(**options: Any) -> Callable[[Function], Function]:
    """A kernel that only other kernels call. It must not allocate, as it counts no references.

    Give `fastmath`, or numba takes that of whichever kernel calls this one first.
    """
    return kernel(no_cpython_wrapper=True, _nrt=False, **options)


def pasted(function: Function) -> Function:
    """A helper as part of each caller's source, with the caller's options.

    That saves optimizing it on its own first, which pays for a large one with a single caller.
    """
    return cast(Function, numba.njit(inline="always")(inspect.unwrap(function)))


def shared(function: Function) -> Function:
    """A few lines that kernels can call, and that Python runs as they are, with no compile."""
    return cast(
        Function, register_jitable(_nrt=False, error_model="numpy", fastmath=False)(function)
    )


# Here, so that `angles` can be imported without numba.
shared(angles.wrap)
overload(angles.ceil, inline="always")(lambda value: lambda value: np.ceil(value))
