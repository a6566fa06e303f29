"""Numbers and lists out of what stands in for a pickle's objects."""

import re
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.flatland.formats.pickles import Inert
from covey.envs.flatland.rail import MAX_SIDE

_ENUMS = ("Grid4TransitionsEnum", "RailEnvTransitionsEnum", "RailAgentStatus", "TrainState")


class Unsupported(ValueError):
    """Its message is for the user. Any other error means that a level is laid out wrongly."""


def kind_of(value: Any) -> str | None:
    return value.kind if isinstance(value, Inert) else None


def _numbers(content: Any, dtype: Any) -> Array:
    if kind_of(content) == "encode":
        content = content.arguments[0].encode("latin1")
    code = (dtype.state[1] + dtype.arguments[0]) if kind_of(dtype) == "dtype" else dtype
    if not re.fullmatch(r"[<>|=]?[biuf][1248]", code):
        raise TypeError(code)
    return np.frombuffer(content, code)


def array_of(value: Any) -> Array:
    if value.kind == "_reconstruct":
        _, shape, dtype, fortran, content = value.state
        return _numbers(content, dtype).reshape(shape, order="F" if fortran else "C")
    numbers = _numbers(*value.arguments[:2])
    return numbers.reshape(value.arguments[2]) if value.kind == "_frombuffer" else numbers


def number_of(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    if isinstance(value, dict):  # msgpack-numpy's form of a scalar
        return _numbers(value[b"data"], value[b"type"]).item()
    if value.kind in _ENUMS:
        return int(value.arguments[0])
    if value.kind == "Fraction":  # left as text, which the schema checks
        return "/".join(
            f"{part:{'s' if isinstance(part, str) else 'd'}}" for part in value.arguments
        )
    return _numbers(value.arguments[1], value.arguments[0]).item()


def items_of(value: Any, limit: int, what: str) -> list[Any]:
    if kind_of(value) in ("set", "frozenset"):
        value = value.arguments[0] if value.arguments else ()
    elif kind_of(value) in ("_reconstruct", "_frombuffer", "frombuffer"):
        value = array_of(value)
    elif isinstance(value, Inert):
        value = value.arguments
    if len(value) > limit:
        raise Unsupported(f"{len(value):,} {what} are more than the limit of {limit:,}")
    if isinstance(value, np.ndarray) and value.shape[1:] > (MAX_SIDE,):
        raise Unsupported(f"more columns than the limit of {MAX_SIDE:,}")
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim < 3 else list(value)


def cell_of(position: Any) -> list[int]:
    row, column = items_of(position, 2, "coordinates")
    return [number_of(row), number_of(column)]
