"""The submission's end of `act(observations, infos)`."""

from __future__ import annotations

import json

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

FUNCTION = "act"


def may_play(name: str) -> bool:
    return name == FUNCTION


def decode(request: bytes) -> list[Any]:
    return json.loads(request, object_hook=_decode_array)


def _decode_array(item: dict[str, Any]) -> Any:
    if "__array__" not in item:
        return tuple(item["__tuple__"]) if "__tuple__" in item else item
    import base64

    import numpy

    dtype, shape, data = item["__array__"]
    return numpy.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
