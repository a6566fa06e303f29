"""Parts of kernels, each compiled once.

numba's own ways to make one compile it again for each constant, each width of integer and each
kind of caller that it meets. These have no entry from Python either, which for a level's tables
takes longer to compile than most bodies: called from Python, they are the plain functions.
"""

from typing import Any

import numba
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global

from covey.core.jit import F


class _Part(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template([*map(_widened, args)], kws)


def _widened(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind in numba.types.signed_domain else kind


def _register(function: Any, counts_references: bool) -> Any:
    settings = {"nopython": True, "error_model": "numpy", "_nrt": counts_references}
    settings |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    function.compiled = _Part(function, targetoptions=settings)  # its type holds it only weakly
    infer_global(function, numba.types.Dispatcher(function.compiled))
    return function


def helper(function: F) -> F:
    """A part that neither makes nor returns an array, and so counts no references."""
    return _register(function, counts_references=False)


def subroutine(function: F) -> F:
    """A part that makes arrays."""
    return _register(function, counts_references=True)
