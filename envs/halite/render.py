"""A picture of one world: halite as light, ships as discs and shipyards as frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.core.jit import Array
from covey.envs.halite.state import Rules, State

COLOURS = ((240, 200, 60), (240, 90, 80), (80, 210, 130), (190, 130, 250))
_SPACE, _HALITE, _TEXT = (12, 16, 34), (90, 150, 215), (225, 230, 240)
_BOARD_PIXELS, _CAPTION_PIXELS = 504, 28


def render(rules: Rules, state: State, world: int, colours: Sequence[Any] = COLOURS) -> Array:
    size, (step, ships, yards, _) = rules.size, state.counts[world].item()
    scale = _BOARD_PIXELS // size
    side = size * scale
    light = np.sqrt(np.clip(state.halite[world] / max(rules.max_cell_halite, 1), 0, 1))
    tiles = np.add(_SPACE, light.reshape(size, size, 1) * np.subtract(_HALITE, _SPACE))
    picture = Image.new("RGB", (side, side + _CAPTION_PIXELS), _SPACE)
    board = Image.fromarray(tiles.astype(np.uint8))
    picture.paste(board.resize((side, side), Image.Resampling.NEAREST))
    draw = ImageDraw.Draw(picture)

    def box(cell: int, share: float) -> tuple[float, float, float, float]:
        y, x = (scale * (index + 0.5) for index in divmod(cell, size))
        reach = share * scale / 2
        return x - reach, y - reach, x + reach - 1, y + reach - 1

    for _, cell, owner in state.yards[world, :yards].tolist():
        draw.rectangle(box(cell, 1), outline=colours[owner], width=max(scale // 8, 1))
    for cargo, _, cell, owner, _ in state.ships[world, :ships].tolist():
        draw.ellipse(box(cell, 0.7), colours[owner], _SPACE)
        if cargo:  # a white core that grows with the load
            draw.ellipse(box(cell, 0.15 + 0.35 * min(cargo / 1000, 1)), "white")

    font = ImageFont.load_default(15)
    draw.text((6, side + 5), f"step {step}", _TEXT, font)
    for owner, bank in enumerate(state.players["bank"][world].tolist()):
        draw.text((side * (owner + 1) // 5 + 6, side + 5), f"{bank:,.0f}", colours[owner], font)
    return np.array(picture)
