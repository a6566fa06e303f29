"""The one way that covey compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global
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


def unlocked_kernel(function: F) -> F:
    """A kernel beside which other threads run, so it must write to nothing that they share."""
    settings: Any = {"error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
    return cached(numba.njit(**settings)(function))


class _Part(CPUDispatcher):
    """numba's own ways compile a part again for each constant, width of integer and kind of caller.

    It has no entry from Python, which for many arrays takes longer to compile than most bodies.
    """

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template([*map(_widened, args)], kws)


def _widened(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind in numba.types.signed_domain else kind


def _register(function: Any, counts_references: bool, **more: Any) -> Any:
    settings = {"nopython": True, "error_model": "numpy", "_nrt": counts_references}
    settings |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **more}
    function.compiled = _Part(function, targetoptions=settings)  # its type holds it only weakly
    infer_global(function, numba.types.Dispatcher(function.compiled))
    return function


def helper(function: F) -> F:
    """A part of a kernel that neither makes nor returns an array, and so counts no references.

    Called from Python, it is the plain function.
    """
    return _register(function, counts_references=False)


def hot_helper(function: F) -> F:
    """A `helper` for an inner loop, where passing the arrays would cost more than the work."""
    return _register(function, counts_references=False, forceinline=True)


def summing_helper(function: F) -> F:
    """A `hot_helper` whose sums may be taken in any order, and so several terms at a time."""
    return _register(function, False, forceinline=True, fastmath={"reassoc", "contract"})


def subroutine(function: F) -> F:
    """Like `helper`, for a part that makes arrays."""
    return _register(function, counts_references=True)


def inline(function: F) -> F:
    """A small helper for inner loops, where a call would pay to count references to arrays."""
    return cached(numba.njit(error_model="numpy", inline="always")(function))
