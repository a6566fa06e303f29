"""Training against past selves, their exploiters, built-in players and exports."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from covey.callbacks.base import CallbackSettings, StatefulCallback
from covey.callbacks.exploiters import train_exploiter
from covey.callbacks.payoff_table import PayoffTable
from covey.callbacks.sync import stateful_callbacks
from covey.callbacks.upgrade import rebuilt
from covey.core.game import Game
from covey.envs.wrappers.opponent_sampling import OpponentRoster, OpponentSampling, Result, Seating
from covey.envs.wrappers.task_sampling import TaskSampling
from covey.evaluation.head_to_head import rate
from covey.policies.mapping import searches
from covey.policies.mixture import Mixture
from covey.policies.snapshots import PolicyWeights, Snapshots, learning_teams
from covey.policies.spec import PlayerSpec

#: The learner as it is now, in every seat, and as it was before training.
SELF, START = "self", "start"
_OWN_NAMES = re.compile(r"(iteration|exploiter)_\d+")
_RECENT_GAMES = 100
_LEAST_WEIGHT = 0.02  # a beaten opponent still comes up, so that forgetting shows

#: For each of the latest iterations, the learner's total and the number of games.
Window = list[tuple[float, int]]


class PoolSettings(CallbackSettings):
    opponents: list[Any] = Field(default_factory=list, max_length=200)
    snapshots: int = Field(8, ge=0, le=1000)
    snapshot_every: int = Field(10, ge=1)
    exploiters: int = Field(0, ge=0, le=1000)
    exploit_every: int = Field(20, ge=1)
    exploit_iterations: int = Field(5, ge=1)
    exploit_from: list[Literal["learner", "start", "scratch"]] = Field(["learner"], min_length=1)
    draw: Literal["uniform", "hardest", "nash"] = "uniform"
    payoff_games: int = Field(50, ge=1, le=1_000_000)
    rivalry: float = Field(0, ge=0)
    anchors: list[Any] = Field([START, "random"], max_length=20)
    rate_every: int = Field(10, ge=1)
    seeds: int = Field(20, ge=2, le=100_000)
    opening_moves: int = Field(0, ge=0)


class OpponentPool(StatefulCallback):
    """Seats one of its `opponents`, `snapshots` or `exploiters` in each episode.

    docs/self-play.md describes the settings.
    """

    name, Settings, order = "pool", PoolSettings, 1  # around each task of a curriculum
    _is_current = False  # as in one that was pickled in the first checkpoint format

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not self.settings.opponents and not self.settings.snapshots:
            raise ValueError("the pool would be empty; name some opponents, or keep some snapshots")
        given = self.settings.given()
        for name in sorted(name for name in given if name.startswith("exploit_")):
            if not self.settings.exploiters:
                raise ValueError(f"{name} is for a pool that trains exploiters; set exploiters")
        if "payoff_games" in given and self.settings.draw != "nash":
            raise ValueError("payoff_games is for draw='nash'; set that, or leave it out")
        #: What each path held when it was first read, since a runner may not see the files.
        self._exports: dict[str, Any] = {}
        self._is_current = True
        known = {name: _identity(PlayerSpec(name)) for name in (SELF, START)}
        for player in (*self._players("opponents"), *self._players("anchors")):
            own = _identity(player)
            taken = (found := _OWN_NAMES.fullmatch(player.name)) and (
                found[1] == "iteration" or self.settings.exploiters
            )
            if known.setdefault(player.name, own) != own or taken:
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
        left_open: set[int] = set()
        for role in ("opponents", "anchors"):
            for player in self._players(role):
                if player.name not in (SELF, START):
                    loaded = player.loaded(game)
                    if isinstance(player.source, str | os.PathLike):
                        self._exports[player.name] = loaded.source
                    teams = Seating(loaded, game).teams.tolist()
                    left_open.update(teams if role == "opponents" else ())
                    if len(teams) < len(game.teams) and role == "anchors":
                        raise ValueError(
                            f"{player.name} cannot play enough seats to be one of the anchors"
                        )
        settings = self.settings
        grows = settings.snapshots or settings.exploiters or START in self._names("opponents")
        if settings.draw == "nash" and not grows and len(left_open) < len(game.teams):
            raise ValueError(
                "draw='nash' needs members for every team, which these opponents lack; keep some "
                "snapshots"
            )

    @staticmethod
    def mixture(algorithm: Any) -> PlayerSpec:
        """The Nash mixture of the pool of `algorithm`, as a player: one member in each episode."""
        pool = stateful_callbacks(algorithm.callbacks).get(OpponentPool.name)
        if pool is None or not pool.payoffs.mixtures:
            raise ValueError("the algorithm has no mixture; give it OpponentPool(draw='nash')")
        members, teams = pool._members(), {}
        for team, weights in zip(pool.game.teams, pool.payoffs.mixtures, strict=True):
            teams[team] = [(members[name], own) for name, own in weights.items() if own]
        return PlayerSpec(Mixture(teams))

    # In the algorithm

    def start(self) -> None:
        self._start = self.weights()
        self.snapshots: dict[str, PolicyWeights] = {}
        self.exploiters: dict[str, PolicyWeights] = {}
        #: How many exploiters it has trained, and how the last one fared.
        self._exploited: dict[str, float] = {}
        self.payoffs = PayoffTable()
        self._recent: dict[str, Window] = {}
        self._overall: Window = []
        #: The rating after each iteration at which it was measured, 0 included.
        self.ratings: dict[int, dict[str, Any]] = {}
        self._snapshot(self._start)

    def _snapshot(self, weights: PolicyWeights) -> dict[str, PolicyWeights]:
        return self._keep(self.snapshots, self.settings.snapshots, "iteration", weights)

    def _keep(
        self, kept: dict[str, PolicyWeights], most: int, kind: str, weights: PolicyWeights
    ) -> dict[str, PolicyWeights]:
        if not most:
            return {}
        self._thin(kept, most - 1)
        new = {f"{kind}_{self.algorithm.iteration}": weights}
        kept |= new
        return new

    def _thin(self, kept: dict[str, PolicyWeights], count: int) -> None:
        """The first to go has least weight in any mixture, and is the one beaten most often."""
        while len(kept) > count:
            beaten = max(kept, key=lambda n: (-self.payoffs.weight_of(n), self._share_against(n)))
            del kept[beaten]
            self._recent.pop(beaten, None)

    def _networks(self) -> dict[str, PolicyWeights]:
        return {START: self._start, **self.snapshots, **self.exploiters}

    def _drawn_from(self) -> list[str]:
        return [*self._names("opponents"), *self.snapshots, *self.exploiters]

    def _fixed(self) -> list[PlayerSpec]:
        return [own for own in self._players("opponents") if own.name not in (SELF, START)]

    def _members(self) -> dict[str, PlayerSpec]:
        """All opponents that never change."""
        members, names = {own.name: own for own in self._fixed()}, self._drawn_from()
        for name, weights in self._networks().items():
            if name in names:
                members[name] = self.networks.player(weights, self.settings.player, name)
        return members

    def _solve(self) -> None:
        if self.settings.draw == "nash":
            seeds = functools.partial(self.new_seeds, self.settings.payoff_games)
            self.payoffs.update(self.up_to_date(self.game), self._members(), seeds, self.bounds())

    def _share_against(self, name: str) -> float:
        """An opponent that has not been met counts as an equal."""
        total, games = _totals(self._recent.get(name, []))
        return (total + 1) / (games + 2)

    def shares(self) -> dict[str, float]:
        """How likely each opponent is to be drawn. One that is named twice counts twice."""
        weights: dict[str, float] = {}
        for name in (names := self._drawn_from()):
            hardness = (1 - self._share_against(name)) ** 2 + _LEAST_WEIGHT
            weights[name] = weights.get(name, 0) + (
                hardness if self.settings.draw == "hardest" else 1
            )
        if self.payoffs.mixtures:  # they divide all that "self" leaves
            rest = len(names) - names.count(SELF)
            weights |= {n: rest * self.payoffs.weight_of(n) for n in weights if n != SELF}
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def share(self, new: Mapping[str, PolicyWeights] | None = None) -> None:
        if new is None or new:
            self._solve()
        self._send(self.shares(), self._networks() if new is None else new)

    def _send(self, shares: dict[str, float], new: Mapping[str, PolicyWeights]) -> None:
        new, teams = {n: new[n] for n in shares if n in new}, self.payoffs.learner_teams()
        self.on_runners(functools.partial(_receive, shares, teams, new))

    def _take_results(self) -> dict[str, Any]:
        reports = self.on_runners(lambda own, _: own.roster.take_results())
        self.count([game for report in reports for game in report])
        total, games = _totals(self._overall)
        return {"share": total / games} if games else {}

    def after_iteration(self, result: dict[str, Any]) -> None:
        settings, figures = self.settings, self._take_results()
        new = self._snapshot(self.weights()) if self.is_due(settings.snapshot_every) else {}
        if settings.exploiters and self.is_due(settings.exploit_every):
            exploiter = self._exploit(int(result.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)))
            new |= self._keep(self.exploiters, settings.exploiters, "exploiter", exploiter)
        self.share(new)
        figures["size"] = len(self.shares())
        if settings.exploiters:
            figures |= {"exploiters_trained": 0} | self._exploited
        if mixtures := self.payoffs.mixtures:
            figures["mixture"] = {
                _key(team): {_key(name): weight for name, weight in own.items()}
                for team, own in zip(self.game.teams, mixtures, strict=True)
            }
        if settings.anchors:
            if not self.ratings:
                self.ratings[0] = self._rate(self._start)
            if self.is_due(settings.rate_every):
                self.ratings[self.algorithm.iteration] = self._rate(self.weights())
            figures |= self.ratings[max(self.ratings)] | {"at_start": self.ratings[0]}
        result[self.name] = figures

    def _exploit(self, steps: int) -> PolicyWeights:
        """Train a best response to the Nash mixture if there is one, or else to the learner."""
        settings, count = self.settings, int(self._exploited.get("exploiters_trained", 0))
        self._solve()
        origin = settings.exploit_from[count % len(settings.exploit_from)]
        first = {"learner": self.weights(), "start": self._start}.get(origin)
        first = first or self.networks.frozen(self.networks.untrained())
        weights, figures = train_exploiter(
            self.algorithm,
            _Targets(self),
            first,
            settings.exploit_iterations,
            seed=int(self.rng.integers(2**31 - 1)),
            at_step=steps if origin == "learner" else None,
        )
        self._exploited = {"exploiters_trained": count + 1}
        self._exploited |= {f"exploiter_{name}": own for name, own in figures.items()}
        return self.networks.frozen(weights)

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
        return [*map(_key, self._names("anchors"))]

    def _terms(self) -> Any:
        """All that the payoffs depend on, beside the networks and the game."""
        if self.settings.draw != "nash":  # it keeps none
            return None
        return [own.identity() for own in self._fixed()], self.settings.player, tuple(self.bounds())

    def get_state(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "snapshots": dict(self.snapshots),
            "exploiters": dict(self.exploiters),
            "exploited": dict(self._exploited),
            "payoffs": dict(self.payoffs.leads),
            "terms": self._terms(),
            "recent": {name: list(window) for name, window in self._recent.items()},
            "overall": list(self._overall),
            "ratings": dict(self.ratings),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._start = self.networks.frozen(state["start"])
        self.snapshots = {n: self.networks.frozen(own) for n, own in state["snapshots"].items()}
        exploiters = state.get("exploiters", {})
        self.exploiters = {name: self.networks.frozen(own) for name, own in exploiters.items()}
        self._exploited = dict(state.get("exploited", {}))
        still_hold = state.get("terms") == self._terms()
        self.payoffs = PayoffTable(state.get("payoffs", {}) if still_hold else {})
        self._recent = {name: list(window) for name, window in state["recent"].items()}
        if state["version"] == 1:  # it had a number for each game
            self._recent = {n: [(sum(own), len(own))] for n, own in state["recent"].items() if own}
        self._overall = list(state.get("overall", [w[0] for w in self._recent.values() if w]))
        # The settings may have changed. Ratings against other anchors are on another scale.
        anchors = list(dict.fromkeys(self._anchor_keys()))
        self.ratings = {
            at: own for at, own in state["ratings"].items() if list(own["ahead_of"]) == anchors
        }
        self._solve()
        self._thin(self.snapshots, self.settings.snapshots)
        self._thin(self.exploiters, self.settings.exploiters)
        if not self.snapshots:
            self._snapshot(self.weights())

    # In each runner

    def wrap(self, game: Game[Any]) -> Game[Any]:
        fixed = self._fixed()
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


class _Targets(OpponentPool):
    """The pool of an exploiter, which stays as it begins."""

    def __init__(self, pool: OpponentPool) -> None:
        self.settings, self._exports, self._is_current = pool.settings, pool._exports, True
        self.payoffs = pool.payoffs
        if pool.payoffs.mixtures:
            names, self._weights = pool.shares().keys() - {SELF}, pool._networks()
            self._shares = {name: pool.payoffs.weight_of(name) for name in sorted(names)}
        else:
            self._shares, self._weights = {SELF: 1.0}, {SELF: pool.weights()}

    def start(self) -> None:
        self._recent, self._overall = {}, []

    def shares(self) -> dict[str, float]:
        return self._shares

    def share(self, new: Mapping[str, PolicyWeights] | None = None) -> None:
        self._send(self._shares, self._weights)

    def after_iteration(self, result: dict[str, Any]) -> None:
        result[self.name] = self._take_results()


def _receive(
    shares: dict[str, float],
    teams: dict[str, list[float]],
    new: dict[str, PolicyWeights],
    own: OpponentPool,
    runner: Any,
) -> None:
    learner, settings = Snapshots(runner, runner.game), own.settings.player
    own.roster.update(shares, [learner.player(new[name], settings, name) for name in new], teams)


def _key(name: str) -> str:
    return name.replace("/", "_")  # Tune splits the results' keys at slashes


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
