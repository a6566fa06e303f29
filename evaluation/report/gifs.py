"""Episodes as an animated GIF."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from covey.core.files import replacing
from covey.core.jit import Array
from covey.evaluation.report.scenes import sample_steps

_FRAME_MS, _LAST_FRAME_MS = 400, 1400
_ENOUGH_FRAMES = 30


class Gif:
    def __init__(self) -> None:
        self._frames: list[Image.Image] = []
        self._durations: list[int] = []

    @property
    def is_enough(self) -> bool:
        return len(self._frames) >= _ENOUGH_FRAMES

    def add(self, picture: Callable[[Any], Array], states: Sequence[Any]) -> None:
        """An episode. A long one is shown at a stride, and faster."""
        steps = sample_steps(len(states))
        pictures = (Image.fromarray(picture(states[step])) for step in steps)
        self._frames += [p.quantize(method=Image.Quantize.FASTOCTREE) for p in pictures]
        pace = _FRAME_MS if len(steps) <= _ENOUGH_FRAMES else _FRAME_MS // 4
        self._durations += [pace] * (len(steps) - 1) + [_LAST_FRAME_MS]

    def write(self, path: Path) -> None:
        first, *rest = self._frames
        with replacing(path) as draft:
            first.save(draft, save_all=True, append_images=rest, duration=self._durations, loop=0)
