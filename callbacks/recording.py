"""An episode to look at, from each evaluation."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from covey.callbacks.base import CallbackSettings, StatefulCallback
from covey.core import ray_compat
from covey.core.files import FolderInUse, claim_file
from covey.core.game import Game
from covey.envs.external.check import require_replays
from covey.envs.external.game import ExternalGame
from covey.evaluation.matches import Side, episode_seeds, play_sides
from covey.evaluation.report.colours import colour_of
from covey.evaluation.report.episodes import episode_type
from covey.evaluation.report.gifs import Gif
from covey.policies.mapping import game_of_config


class RecordingSettings(CallbackSettings):
    folder: Path | None = None
    seed: int = Field(0, ge=0)


class Recording(StatefulCallback):
    """Saves an episode at each evaluation. docs/self-play.md describes the settings."""

    name, Settings = "recording", RecordingSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # A trial runs in a folder of its own.
        self._folder = self.settings.folder and self.settings.folder.expanduser().resolve()

    def check(self, config: Any, game: Game[Any]) -> None:
        if not config.evaluation_interval:
            raise ValueError("Recording runs at each evaluation; set evaluation_interval first")
        if isinstance(game.unwrapped, ExternalGame):
            require_replays(game.unwrapped, "Recording")
        if (folder := self._folder) is not None:
            there = next(own for own in (folder, *folder.parents) if own.exists())
            if not there.is_dir() or not os.access(there, os.W_OK | os.X_OK):
                raise ValueError(f"{there}: Recording cannot write there; choose another folder")
        super().check(config, game)

    def on_evaluate_end(self, *, evaluation_metrics: dict[str, Any], **kwargs: Any) -> None:
        game = self.up_to_date(game_of_config(self.algorithm.evaluation_config))
        side = Side(self.bots(self.weights(), game), np.arange(1))
        seeds = episode_seeds(self.settings.seed, 1)
        record = play_sides(game, [side], seeds, [0], self.bounds()).records[0]
        teams = list(game.teams)
        colours = [colour_of(number) for number in range(len(teams))]
        episode, gif = episode_type(game)(game, int(seeds[0]), record, teams, teams, colours), Gif()
        gif.add(episode.picture, episode.states)
        with self._new_stem() as stem:
            gif.write(stem.with_suffix(".gif"))
            episode.save(stem)
        evaluation_metrics[self.name] = str(stem.with_suffix(".gif"))

    @contextlib.contextmanager
    def _new_stem(self) -> Iterator[Path]:
        """Trials that run side by side may share the folder."""
        storage = ray_compat.trial_storage(self.algorithm)
        trial = Path(storage.trial_fs_path if storage else self.algorithm.logdir)
        name = f"iteration_{self.algorithm.iteration + 1:06}"
        names = itertools.chain([name], (f"{name}_{again}" for again in itertools.count(2)))
        stems = ((self._folder or trial / "recordings") / name for name in names)
        for stem in stems:
            with contextlib.suppress(FolderInUse), claim_file(stem):
                if not any(stem.parent.glob(f"{stem.name}.*")):
                    yield stem
                    return
