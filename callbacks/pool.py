"""Training against past selves, built-in players and exports."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from covey.callbacks.base import CallbackSettings, StatefulCallback
from covey.callbacks.upgrade import rebuilt
from covey.core.game import Game
from covey.envs.wrappers.opponent_sampling import OpponentRoster, OpponentSampling, Result, Seating
from covey.envs.wrappers.task_sampling import TaskSampling
from covey.evaluation.head_to_head import rate
from covey.policies.mapping import searches
from covey.policies.snapshots import PolicyWeights, Snapshots, learning_teams
from covey.policies.spec import PlayerSpec

#: The learner as it is now, in every seat, and as it was before training.
SELF, START = "self", "start"
_SNAPSHOT = re.compile(r"iteration_\d+")
_RECENT_GAMES = 100
_LEAST_WEIGHT = 0.02  # a beaten opponent still comes up, so that forgetting shows

#: For each of the latest iterations, the learner's total and the number of games.
Window = list[tuple[float, int]]


class PoolSettings(CallbackSettings):
    opponents: list[Any] = Field(default_factory=list, max_length=200)
    snapshots: int = Field(8, ge=0, le=1000)
    snapshot_every: int = Field(10, ge=1)
    draw: Literal["uniform", "hardest"] = "uniform"
    rivalry: float = Field(0, ge=0)
    anchors: list[Any] = Field([START, "random"], max_length=20)
    rate_every: int = Field(10, ge=1)
    seeds: int = Field(20, ge=2, le=100_000)
    opening_moves: int = Field(0, ge=0)


class OpponentPool(StatefulCallback):
    """Seats one of its `opponents` or `snapshots` in each episode, and rates the learner.

    docs/self-play.md describes the settings.
    """

    name, Settings, order = "pool", PoolSettings, 1  # around each task of a curriculum
    _is_current = False  # as in one that was pickled in the first checkpoint format

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not self.settings.opponents and not self.settings.snapshots:
            raise ValueError("the pool would be empty; name some opponents, or keep some snapshots")
        #: What each path held when it was first read, since a runner may not see the files.
        self._exports: dict[str, Any] = {}
        self._is_current = True
        known = {name: _identity(PlayerSpec(name)) for name in (SELF, START)}
        for player in (*self._players("opponents"), *self._players("anchors")):
            own = _identity(player)
            if known.setdefault(player.name, own) != own or _SNAPSHOT.fullmatch(player.name):
                raise ValueError(
                    f"two of the pool's players would be named {player.name!r}; give one as "
                    "PlayerSpec(source, settings, name)"
                )
        if SELF in self._names("anchors"):
            raise ValueError(f"an anchor must not change, as {SELF!r} does; use {START!r}")

    def _players(self, role: str) -> list[PlayerSpec]:
        if not self._is_current:
            self._exports = {name: rebuilt(own) for name, own in self._exports.items()}
            self._is_current = True
        players = map(PlayerSpec.of, getattr(self.settings, role))
        return [
            dataclasses.replace(own, source=self._exports.get(own.name, own.source))
            for own in players
        ]

    def _names(self, role: str) -> list[str]:
        return [player.name for player in self._players(role)]

    def check(self, config: Any, game: Game[Any]) -> None:
        if getattr(config, "resign_below", None) is not None:
            raise ValueError("a pool's opponents do not resign; leave out resign_below")
        if self.settings.rivalry and searches(config):
            raise ValueError("a search plans by the game's own rewards; leave out rivalry")
        super().check(config, game)
        _require_two_teams(game)
        if fixed := set(range(len(game.teams))).difference(learning_teams(config, game)):
            raise ValueError(
                f"a pool seats the learner in every team, but {game.teams[min(fixed)]!r} does not "
                "learn; give its player as one of the pool's opponents instead"
            )
        for role in ("opponents", "anchors"):
            for player in self._players(role):
                if player.name not in (SELF, START):
                    loaded = player.loaded(game)
                    if isinstance(player.source, str | os.PathLike):
                        self._exports[player.name] = loaded.source
                    if len(Seating(loaded, game).teams) < len(game.teams) and role == "anchors":
                        raise ValueError(
                            f"{player.name} cannot play enough seats to be one of the anchors"
                        )

    # In the algorithm

    def start(self) -> None:
        self._start = self.weights()
        self.snapshots: dict[str, PolicyWeights] = {}
        self._recent: dict[str, Window] = {}
        self._overall: Window = []
        #: The rating after each iteration at which it was measured, 0 included.
        self.ratings: dict[int, dict[str, Any]] = {}
        self._keep(self._start)

    def _keep(self, weights: PolicyWeights) -> dict[str, PolicyWeights]:
        if not self.settings.snapshots:
            return {}
        self._thin_to(self.settings.snapshots - 1)
        new = {f"iteration_{self.algorithm.iteration}": weights}
        self.snapshots |= new
        return new

    def _thin_to(self, count: int) -> None:
        """The snapshots that the learner beats most often go first."""
        while len(self.snapshots) > count:
            beaten = max(self.snapshots, key=self._share_against)
            del self.snapshots[beaten]
            self._recent.pop(beaten, None)

    def _share_against(self, name: str) -> float:
        """An opponent that has not been met counts as an equal."""
        total, games = _totals(self._recent.get(name, []))
        return (total + 1) / (games + 2)

    def shares(self) -> dict[str, float]:
        """How likely each opponent is to be drawn. One that is named twice counts twice."""
        weights: dict[str, float] = {}
        for name in (*self._names("opponents"), *self.snapshots):
            hardness = (1 - self._share_against(name)) ** 2 + _LEAST_WEIGHT
            weights[name] = weights.get(name, 0) + (
                hardness if self.settings.draw == "hardest" else 1
            )
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def share(self, new: Mapping[str, PolicyWeights] | None = None) -> None:
        new = {START: self._start, **self.snapshots} if new is None else new
        shares = self.shares()
        self.on_runners(
            functools.partial(_receive, shares, {n: new[n] for n in shares if n in new})
        )

    def after_iteration(self, result: dict[str, Any]) -> None:
        settings = self.settings
        reports = self.on_runners(lambda own, _: own.roster.take_results())
        self.count([game for report in reports for game in report])
        self.share(self._keep(self.weights()) if self.is_due(settings.snapshot_every) else {})
        figures: dict[str, Any] = {"size": len(self.shares())}
        if self._overall:
            total, games = _totals(self._overall)
            figures["share"] = total / games
        if settings.anchors:
            if not self.ratings:
                self.ratings[0] = self._rate(self._start)
            if self.is_due(settings.rate_every):
                self.ratings[self.algorithm.iteration] = self._rate(self.weights())
            figures |= self.ratings[max(self.ratings)] | {"at_start": self.ratings[0]}
        result[self.name] = figures

    def count(self, results: Sequence[Result]) -> None:
        """Take in one iteration's training games."""
        _extend(self._overall, [ahead for _, ahead in results])
        for name in self.shares():
            _extend(self._recent.setdefault(name, []), [a for met, a in results if met == name])

    def _rate(self, weights: PolicyWeights) -> dict[str, Any]:
        game, seeds = self.up_to_date(self.game), self.new_seeds(self.settings.seeds)
        anchors = [
            self.bots(self._start, game) if anchor.name == START else anchor.bots(game)
            for anchor in self._players("anchors")
        ]
        rating, low, high, shares = rate(
            game, self.bots(weights, game), anchors, seeds, self.bounds()
        )
        ahead = dict(zip(self._anchor_keys(), shares, strict=True))
        return {"rating": rating, "low": low, "high": high, "ahead_of": ahead}

    def _anchor_keys(self) -> list[str]:
        return [name.replace("/", "_") for name in self._names("anchors")]  # Tune splits at slashes

    def get_state(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "snapshots": dict(self.snapshots),
            "recent": {name: list(window) for name, window in self._recent.items()},
            "overall": list(self._overall),
            "ratings": dict(self.ratings),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._start = self.networks.frozen(state["start"])
        self.snapshots = {n: self.networks.frozen(own) for n, own in state["snapshots"].items()}
        self._recent = {name: list(window) for name, window in state["recent"].items()}
        if state["version"] == 1:  # it had a number for each game
            self._recent = {n: [(sum(own), len(own))] for n, own in state["recent"].items() if own}
        self._overall = list(state.get("overall", [w[0] for w in self._recent.values() if w]))
        # The settings may have changed. Ratings against other anchors are on another scale.
        anchors = list(dict.fromkeys(self._anchor_keys()))
        self.ratings = {
            at: own for at, own in state["ratings"].items() if list(own["ahead_of"]) == anchors
        }
        self._thin_to(self.settings.snapshots)
        if not self.snapshots:
            self._keep(self.weights())

    # In each runner

    def wrap(self, game: Game[Any]) -> Game[Any]:
        fixed = [own for own in self._players("opponents") if own.name not in (SELF, START)]
        self.roster, rivalry = OpponentRoster(fixed), self.settings.rivalry
        if not isinstance(game, TaskSampling):
            return OpponentSampling(game, self.roster, rivalry)
        for number, task in enumerate(game.tasks):
            try:
                _require_two_teams(task)
                for player in fixed:
                    self.roster.seating(player.name, task)
            except ValueError as error:
                raise ValueError(f"task {number}: {error}") from None
        tasks = [OpponentSampling(task, self.roster, rivalry) for task in game.tasks]
        return TaskSampling(game.game, tasks, game.shares)


def _receive(
    shares: dict[str, float], new: dict[str, PolicyWeights], own: OpponentPool, runner: Any
) -> None:
    learner, settings = Snapshots(runner, runner.game), own.settings.player
    own.roster.update(shares, [learner.player(new[name], settings, name) for name in new])


def _identity(player: PlayerSpec) -> tuple[Any, ...]:
    """A path is the same as text or as a Path, but a bare word may be a built-in player."""
    source = player.source
    is_path = isinstance(source, str) and not source.isidentifier()
    return Path(source) if is_path else source, player.settings


def _require_two_teams(game: Game[Any]) -> None:
    if len(game.teams) < 2:
        raise ValueError(
            f"a pool needs two teams, and {game.id} has one open; choose options that leave the "
            "opponents' seats open"
        )


def _extend(window: Window, games: Sequence[float]) -> None:
    """Iterations stay whole, since a runner's last games are no fair sample of its games."""
    if games:
        window.append((sum(games), len(games)))
    while _totals(window[1:])[1] >= _RECENT_GAMES:
        del window[0]


def _totals(window: Window) -> tuple[float, int]:
    return sum(total for total, _ in window), sum(games for _, games in window)
