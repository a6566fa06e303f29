"""One colour for each player, throughout a page."""

import colorsys

_PALETTE = ("#e69f00", "#3d9be0", "#009e73", "#a06cd5", "#d9483b", "#cc79a7", "#8c6d31", "#7f7f7f")
#: For seats that no entrant holds.
NEUTRAL = "#aab2bd"


def colour_of(number: int) -> str:
    if number < len(_PALETTE):
        return _PALETTE[number]
    parts = colorsys.hls_to_rgb(number * 0.382 % 1, 0.5, 0.6)  # by the golden angle
    return "#" + bytes(round(255 * part) for part in parts).hex()
