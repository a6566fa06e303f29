"""Episodes as the page's viewer draws them.

A scene is either `frames`, pictures that any game can give, or a board of `width` by `height` cells
with `units` on it. A unit's `track` has a row [step, x, y, heading, *fields] for each step at which
it changed, with x null while it is off the board. `marks` are the moments worth jumping to.
`players` are named beside the board, each with any `colour` and `team` that it has there.
Each of `curves` has a row for each of `series`, which have a `name`, a `colour` and perhaps the
step from which they are `out`. A unit's `owner` numbers one of `players`. `ending` tells how the
game ended.

A unit's `journey` gives a time-distance diagram, of the unit numbered `featured` until another is
chosen. Its `cells` are y * width + x along its route. `plan` and `due` have [step, distance], and
`run` [step, distance, which of `phases` led there]. `awaited` are the units that it waited for.
"""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from covey.core.jit import Array

Scene = dict[str, Any]

MAX_PICTURES = 120


def sample_steps(count: int) -> list[int]:
    """At most MAX_PICTURES of `count` steps, with the first and the last."""
    return np.linspace(0, count - 1, min(count, MAX_PICTURES)).round().astype(int).tolist()


def data_address(image: Image.Image) -> str:
    packed = io.BytesIO()
    image.save(packed, "WEBP", lossless=True, method=1)
    return f"data:image/webp;base64,{base64.b64encode(packed.getvalue()).decode()}"


def picture_scene(picture: Callable[[Any], Array], states: Sequence[Any]) -> Scene:
    steps = sample_steps(len(states))
    frames = [data_address(Image.fromarray(picture(states[step]))) for step in steps]
    return {"steps": steps, "frames": frames}
