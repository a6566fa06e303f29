"""Digests of all that decides a kernel's machine code.

They are taken from the objects in memory. The files may have been edited since they were imported.
"""

import dis
import functools
import hashlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np

#: Their code is covered by their versions.
_LIBRARIES = frozenset(("numba", "numpy", *sys.stdlib_module_names))
_UNSET = object()


def code_digest(function: FunctionType) -> str:
    """Of `function`, the constants that it reads, and all the functions that it can reach."""
    reached, parts = [function], list[str]()
    for own in reached:
        for value in _inputs(own):
            parts += _describe(value, reached)
    return _digest(parts)


def target_digest(signature: Any, codegen: Any) -> str:
    """Of the argument types, the processor and the compiler."""
    config: Any = numba.config
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT
    arguments = [*map(_describe_type, getattr(signature, "args", signature))]
    return _digest([repr((arguments, codegen.magic_tuple(), versions, settings))])


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def _describe_type(kind: Any) -> Any:
    """numba's name for a named tuple leaves out its fields, whose order a kernel relies on."""
    if not isinstance(kind, numba.types.BaseTuple):
        return repr(kind)
    named, parts = getattr(kind, "instance_class", tuple), cast(Any, kind)
    return (
        named.__module__,
        named.__qualname__,
        getattr(named, "_fields", ()),
        [*map(_describe_type, parts)],
    )


def _inputs(function: FunctionType) -> Iterator[Any]:
    yield function.__code__
    yield function.__defaults__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    scope = dict(zip(function.__code__.co_freevars, cells, strict=True))
    for first, *attributes in _names_read(function.__code__):
        value = scope.get(first, function.__globals__.get(first, _UNSET))
        for name in attributes:
            if isinstance(value, ModuleType | type) and not _in_library(value):
                value = getattr(value, name, _UNSET)
        if value is not _UNSET:
            yield value


@functools.cache
def _names_read(code: CodeType) -> list[tuple[str, ...]]:
    """Each name from outside, with the attributes taken of it, as in `rules.MOVES`."""
    chains: list[list[str]] = []
    chain = None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            chains.append(chain := [step.argval])
        elif chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chain = None
    inner = [c for own in code.co_consts if isinstance(own, CodeType) for c in _names_read(own)]
    return list(dict.fromkeys([*map(tuple, chains), *inner]))


def _in_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(module).partition(".")[0] in _LIBRARIES


def _in_order(value: Any) -> Any:
    """A set of strings, such as the flags of `fastmath`, has another order in each process."""
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value


def _describe(value: Any, reached: list[FunctionType]) -> Iterator[str]:
    """Text that changes with `value`. A function that is met is added to `reached`."""
    if isinstance(value, FunctionType):
        value = getattr(value, "compiled", value)  # a helper's settings count too
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        options = sorted(value.targetoptions.items())
        yield repr([(name, _in_order(own)) for name, own in options])
        value = value.py_func
    elif isinstance(value, numba.core.extending._Intrinsic):
        value = value._defn
    if isinstance(value, FunctionType) and not _in_library(value):
        if value not in reached:
            reached.append(value)
        yield f"function {reached.index(value)}"
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames, value.co_argcount))
        yield from _describe(value.co_consts, reached)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()))
    elif isinstance(value, tuple):
        yield repr((getattr(value, "_fields", ()), len(value)))
        for part in value:
            yield from _describe(part, reached)
    elif isinstance(value, set | frozenset):
        yield repr(_in_order(value))
    elif isinstance(value, type):
        yield repr((value, getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())))
    else:
        yield value.__name__ if isinstance(value, ModuleType | FunctionType) else repr(value)
