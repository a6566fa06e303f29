"""Episodes as an animated GIF."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from covey.envs.bots import Bot
from covey.envs.files import replacing
from covey.envs.game import Game
from covey.envs.kernels import Array
from covey.envs.rows import map_leaves
from covey.evaluation.matches import play

MAX_FRAMES = 300
_FRAME_MS, _LAST_FRAME_MS = 400, 1400
_ENOUGH_FRAMES = 30


def write_gif(path: Path, game: Game[Any], bots: Sequence[Bot], seeds: Array) -> None:
    """The first few episodes of `seeds`. One longer than MAX_FRAMES is shown at a stride."""
    frames: list[Image.Image] = []
    durations: list[int] = []
    for seed in seeds[:, None]:
        states = _states_of_episode(game, bots, seed)
        stride = -(-len(states) // MAX_FRAMES)
        shown = [*states[:-1:stride], states[-1]]
        frames += [Image.fromarray(game.render(state, 0)) for state in shown]
        pace = _FRAME_MS if len(shown) <= _ENOUGH_FRAMES else _FRAME_MS // 4
        durations += [pace] * (len(shown) - 1) + [_LAST_FRAME_MS]
        if len(frames) >= _ENOUGH_FRAMES:
            break
    with replacing(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _states_of_episode(game: Game[Any], bots: Sequence[Bot], seed: Array) -> list[Any]:
    states: list[Any] = []
    play(game, bots, seed, lambda state: states.append(map_leaves(np.copy, state)))
    return states
