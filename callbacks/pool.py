"""Training against past selves, built-in players and exports."""

import functools
import os
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from covey.callbacks.base import CallbackSettings, StatefulCallback, swap_games
from covey.core.bots import Bot
from covey.core.game import Game
from covey.envs.wrappers.opponent_sampling import OpponentSampling, Rival, Roster
from covey.envs.wrappers.task_sampling import TaskSampling
from covey.evaluation.head_to_head import rate
from covey.policies.export import Trained, read_trained
from covey.policies.players import load_bots
from covey.policies.snapshots import Networks, Snapshot

#: The learner as it is now, in every seat, and as it was before training.
SELF, START = "self", "start"
_RECENT_GAMES = 100
_LEAST_WEIGHT = 0.02  # a beaten opponent still comes up, so that forgetting shows

Source = str | Path


class PoolSettings(CallbackSettings):
    opponents: list[Source] = Field(default_factory=list, max_length=200)
    snapshots: int = Field(8, ge=0, le=1000)
    snapshot_every: int = Field(10, ge=1)
    draw: Literal["uniform", "hardest"] = "uniform"
    anchors: list[Source] = Field([START, "random"], max_length=20)
    rate_every: int = Field(10, ge=1)
    seeds: int = Field(20, ge=2, le=100_000)
    opening_moves: int = Field(0, ge=0)


class OpponentPool(StatefulCallback):
    """docs/self-play.md describes the settings."""

    name, Settings = "pool", PoolSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not self.settings.opponents and not self.settings.snapshots:
            raise ValueError("the pool would be empty; name some opponents, or keep some snapshots")
        #: Exports are read once, since a runner may not see their files.
        self._exports: dict[str, Trained] = {}

    def check(self, config: Any, game: Game[Any]) -> None:
        if len(game.teams) < 2:
            raise ValueError(
                f"a pool needs two teams, and {game.id} has one open; choose options that leave "
                "the opponents' seats open"
            )
        if getattr(config, "resign_below", None) is not None:
            raise ValueError("a pool's opponents do not resign; leave out resign_below")
        if SELF in self.settings.anchors:
            raise ValueError(f"an anchor must not change, as {SELF!r} does; use {START!r}")
        super().check(config, game)
        for role in ("opponents", "anchors"):
            for name in set(map(os.fspath, getattr(self.settings, role))) - {SELF, START}:
                if name not in game.players and name not in self._exports:
                    load_bots(name, game)  # says what is wrong with it, if anything
                    self._exports[name] = read_trained(Path(name).expanduser())
                teams = self._rival(name, None).learners_teams(game)
                if len(teams) < (len(game.teams) if role == "anchors" else 1):
                    raise ValueError(f"{name} cannot play enough seats to be one of the {role}")

    def _rival(self, name: str, snapshot: Snapshot | None) -> Rival:
        def bots(game: Game[Any]) -> list[Bot]:
            if snapshot is not None:
                return self.networks.bots(snapshot, game, self.settings.player)
            return [] if name == SELF else load_bots(self._exports.get(name, name), game)

        return Rival(name, bots)

    # In the algorithm

    def start(self) -> None:
        self._start = self.weights()
        self.snapshots: dict[str, Snapshot] = {}
        self._recent: dict[str, deque[float]] = {}
        #: The rating after each iteration at which it was measured, 0 included.
        self.ratings: dict[int, dict[str, Any]] = {}
        self._keep(self._start)

    def _keep(self, snapshot: Snapshot) -> dict[str, Snapshot]:
        """When the pool is full, the snapshot that the learner beats most often makes room."""
        if not self.settings.snapshots:
            return {}
        if len(self.snapshots) >= self.settings.snapshots:
            beaten = max(self.snapshots, key=self._share_against)
            del self.snapshots[beaten]
            self._recent.pop(beaten, None)
        new = {f"iteration_{self.algorithm.iteration}": snapshot}
        self.snapshots |= new
        return new

    def _share_against(self, name: str) -> float:
        """An opponent that has not been met counts as an equal."""
        recent = self._recent.get(name, ())
        return (sum(recent) + 1) / (len(recent) + 2)

    def shares(self) -> dict[str, float]:
        """How likely each opponent is to be drawn. One that is named twice counts twice."""
        weights: dict[str, float] = {}
        for name in (*map(os.fspath, self.settings.opponents), *self.snapshots):
            hardness = (1 - self._share_against(name)) ** 2 + _LEAST_WEIGHT
            weights[name] = weights.get(name, 0) + (
                hardness if self.settings.draw == "hardest" else 1
            )
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def share(self, new: Mapping[str, Snapshot] | None = None) -> None:
        new = {START: self._start, **self.snapshots} if new is None else new
        self.on_runners(functools.partial(OpponentPool._receive, shares=self.shares(), new=new))

    def after_iteration(self, result: dict[str, Any]) -> None:
        settings, shares = self.settings, self.shares()
        for results in self.on_runners(OpponentPool._take_results):
            for name in results.keys() & shares.keys():
                self._recent.setdefault(name, deque(maxlen=_RECENT_GAMES)).extend(results[name])
        self.share(self._keep(self.weights()) if self.is_due(settings.snapshot_every) else {})
        figures: dict[str, Any] = {"size": len(self.shares())}
        if met := [share for recent in self._recent.values() for share in recent]:
            figures["share"] = float(np.mean(met))
        if settings.anchors:
            if not self.ratings:
                self.ratings[0] = self._rate(self._start)
            if self.is_due(settings.rate_every):
                self.ratings[self.algorithm.iteration] = self._rate(self.weights())
            figures |= self.ratings[max(self.ratings)] | {"at_start": self.ratings[0]}
        result[self.name] = figures

    def _rate(self, snapshot: Snapshot) -> dict[str, Any]:
        game, names = self.game.for_evaluation(), list(map(os.fspath, self.settings.anchors))
        anchors = [self._rival(n, self._start if n == START else None).bots(game) for n in names]
        player, seeds = self._rival("", snapshot).bots(game), self.new_seeds(self.settings.seeds)
        rating, margin, shares = rate(game, player, anchors, seeds, self.bounds())
        # Tune splits keys at slashes.
        ahead = {name.replace("/", "_"): share for name, share in zip(names, shares, strict=True)}
        return {
            "rating": rating,
            "low": rating - margin,
            "high": rating + margin,
            "ahead_of": ahead,
        }

    def get_state(self) -> dict[str, Any]:
        recent = {name: list(shares) for name, shares in self._recent.items()}
        return {
            "start": self._start,
            "snapshots": dict(self.snapshots),
            "recent": recent,
            "ratings": dict(self.ratings),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._start, self.ratings = self.networks.frozen(state["start"]), dict(state["ratings"])
        self.snapshots = {n: self.networks.frozen(own) for n, own in state["snapshots"].items()}
        self._recent = {name: deque(own, _RECENT_GAMES) for name, own in state["recent"].items()}

    # In each runner

    def on_environment_created(self, *, env_runner: Any, env: Any, **kwargs: Any) -> None:
        if not env_runner.config.in_evaluation:
            self._runner, self.roster = env_runner, getattr(self, "roster", None) or Roster()
            swap_games(env, self._seat)

    def _seat(self, game: Game[Any]) -> Game[Any]:
        self.game = game.game if isinstance(game, TaskSampling) else game
        self.check(self._runner.config, self.game)
        if isinstance(game, TaskSampling):
            return TaskSampling(
                game.game, [OpponentSampling(task, self.roster) for task in game.tasks], game.shares
            )
        return OpponentSampling(game, self.roster)

    def _receive(self, shares: dict[str, float], new: Mapping[str, Snapshot]) -> None:
        if not hasattr(self, "networks"):
            self.networks = Networks(self._runner, self.game)
        known = {rival.name: rival for rival in self.roster.rivals if rival.name not in new}
        self.roster.rivals = [
            known.get(name) or self._rival(name, new.get(name)) for name in shares
        ]
        self.roster.shares = np.array(list(shares.values()))

    def _take_results(self) -> dict[str, list[float]]:
        results = dict(self.roster.results)
        self.roster.results.clear()
        return results
