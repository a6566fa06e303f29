"""A picture of one world. A unit fades as it loses hit points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.core.jit import Array
from covey.envs.swarm.state import ALIVE, EMPTY, WALL, Rules, State

_TEAMS = ((214, 58, 48), (36, 98, 200), (214, 150, 0), (140, 80, 190))
_PASSIVE, _GROUND, _WALL, _TEXT = (60, 160, 90), (250, 249, 245), (110, 110, 110), (40, 40, 40)
_BOARD_PIXELS, _LINE_PIXELS, _GAP_PIXELS = 540, 22, 18


def _colours(rules: Rules, of_teams: Sequence[Any]) -> Array:
    """One hue for a team, and a darker shade for each further group of it."""
    teams = rules.kinds["team"].tolist()
    hues = [_PASSIVE if team < 0 else of_teams[team % len(of_teams)] for team in teams]
    shades = [0.6 ** teams[:group].count(team) for group, team in enumerate(teams)]
    return np.array(hues) * np.array(shades)[:, None]


def render(
    rules: Rules, state: State, world: int, names: list[str], of_teams: Sequence[Any] = _TEAMS
) -> Array:
    units, colours = state.units[world], _colours(rules, of_teams)
    health = np.clip(units["hp"] / rules.kinds["hp"][rules.group_of], 0, 1)
    palette = np.zeros((len(units) + 2, 3))
    palette[:-2] = _GROUND + (0.3 + 0.7 * health[:, None]) * (colours[rules.group_of] - _GROUND)
    palette[EMPTY], palette[WALL] = _GROUND, _WALL
    side = len(rules.walls) * max(-(-_BOARD_PIXELS // len(rules.walls)), 1)
    board = Image.fromarray(palette.astype(np.uint8)[state.grid[world]])

    picture = Image.new("RGB", (side, side + _LINE_PIXELS * (len(names) // 5 + 1) + 4), _GROUND)
    picture.paste(board.resize((side, side), Image.Resampling.NEAREST))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    left = np.bincount(rules.group_of[units["died"] == ALIVE], minlength=len(names))
    words = [f"step {state.time[world]}", *map("{} {}".format, names, left)]
    x = 0.0
    for at, (word, colour) in enumerate(zip(words, [_TEXT, *colours.astype(int)], strict=True)):
        x = x if at % 5 else 6
        draw.text((x, side + 4 + at // 5 * _LINE_PIXELS), word, tuple(colour), font)
        x += draw.textlength(word, font) + _GAP_PIXELS
    return np.array(picture)
