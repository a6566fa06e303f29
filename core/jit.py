"""The one way that covey compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

from covey.core.compile_cache import cached

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    Kernels are serial: numba's thread pool changes torch's thread count, and runners already
    use the other cores.
    """
    settings: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
    return cached(numba.njit(**settings)(function))


def helper(function: F) -> F:
    """A part of a kernel that neither makes nor returns an array.

    It counts no references and has no entry from Python, so it compiles and runs much faster when
    it takes many arrays.
    """
    return register_jitable(error_model="numpy", _nrt=False)(function)


def inline(function: F) -> F:
    """A small helper for inner loops, where a call would pay to count references to arrays."""
    return cached(numba.njit(error_model="numpy", inline="always")(function))
