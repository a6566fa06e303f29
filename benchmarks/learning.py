"""What the benchmarks of learning share: a run of a fixed length, and its export in play."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import Game
from covey.core.worlds import Worlds
from covey.evaluation.matches import episode_seeds
from covey.policies import export_policy
from covey.policies.players import load_bots


@contextlib.contextmanager
def exported_after(config: Any, env_steps: int) -> Iterator[Path]:
    algorithm = config.build_algo()
    while algorithm.train()["env_runners"]["num_env_steps_sampled_lifetime"] < env_steps:
        pass
    with tempfile.TemporaryDirectory() as folder:
        export = export_policy(algorithm, Path(folder, "policy"))
        algorithm.stop()
        yield export


def played(export: Path, game: Game[Any], episodes: int) -> Worlds:
    """The same episodes for every export, at their ends. It samples its actions, as in training."""
    seeds, lineup = episode_seeds(1, episodes), Lineup(load_bots(export, game))
    worlds, memories = Worlds(game, episodes, seeds=seeds), lineup.allocate(episodes)
    lineup.reset(memories, worlds.state, np.arange(episodes), seeds)
    while not worlds.over.all():
        lineup.act(memories, worlds.state, actions := game.blank_actions(episodes))
        worlds.step(actions)
    return worlds
