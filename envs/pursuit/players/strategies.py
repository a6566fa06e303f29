"""A side's strategy in one game, as the file that `covey solve --out` writes and as a player."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from covey.core.bots import Bot
from covey.core.files import MEGABYTE, read_data
from covey.core.game import Game
from covey.core.options import Options, unknown, validate
from covey.envs.pursuit.engine import ATTACKER, DEFENDERS, PursuitEngine
from covey.envs.pursuit.options import Chance, MixedWalk, require_sum_of_one
from covey.envs.pursuit.players.attackers import FixedAttacker
from covey.envs.pursuit.rules.board import action_to, degree, moved
from covey.envs.pursuit.rules.walks import Walk, nodes_of
from covey.envs.pursuit.solving.defender_oracle import Plan, PlanBot
from covey.envs.pursuit.solving.double_oracle import Solution

FORMAT = "covey-pursuit-strategy"
_MAX_BYTES = 256 * MEGABYTE


class Reply(Options):
    #: The attacker's actions so far.
    after: list[NonNegativeInt]
    actions: list[NonNegativeInt]


class MixedPlan(Options):
    probability: Chance
    replies: list[Reply]


class Strategy(Options):
    """A PlayerSource. It has a mix of `plans` or of `walks`, or names a built-in `player`."""

    format: Literal["covey-pursuit-strategy"]
    version: Literal[1]
    #: Of the game that it is for.
    fingerprint: str
    side: Literal["defenders", "attacker"]
    plans: list[MixedPlan] = Field(default_factory=list)
    walks: list[MixedWalk] = Field(default_factory=list)
    player: str | None = None

    kind: ClassVar[str] = "strategy"

    @model_validator(mode="after")
    def _has_one_mix(self) -> Self:
        mix = self.plans if self.side == DEFENDERS else self.walks
        if sum(map(bool, (self.plans, self.walks, self.player))) != 1 or not (mix or self.player):
            raise ValueError("give the defenders' plans, the attacker's walks, or a player")
        if mix:
            require_sum_of_one([own.probability for own in mix])
        return self

    def identity(self) -> Any:
        return self.model_dump(mode="json", exclude_defaults=True)

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        engine: Any = game.unwrapped
        if settings:
            raise ValueError(f"a strategy takes no setting {next(iter(settings))!r}; leave it out")
        if self.fingerprint != engine.fingerprint:
            raise ValueError(
                f"the strategy is for {self.fingerprint}, but this is {engine.fingerprint}; use "
                "the scenario and the options that were solved"
            )
        return game.full.adopt([self._bot(engine)]) if self.side in game.teams else []

    def _bot(self, game: PursuitEngine) -> Bot:
        if self.walks:
            return FixedAttacker(game, self.walks)
        if self.player is None:
            plans = [_plan(game, own.replies) for own in self.plans]
            return PlanBot(game, plans, [own.probability for own in self.plans])
        if self.player not in (able := [n for n, own in game.players.items() if self.side in own]):
            raise unknown("player in the strategy", self.player, able)
        return game.make_bot(self.player, game.groups[game.teams.index(self.side)].agents)


def _plan(game: PursuitEngine, replies: list[Reply]) -> Plan:
    board, plan = game.board, Plan()
    for reply in sorted(replies, key=lambda own: len(own.after)):
        history: Walk = (int(board.starts[0, -1]),)
        fits = len(reply.actions) == len(game.agents) - 1 and max(reply.actions) < game.choices
        for action in reply.after:
            if fits := fits and history in plan and action < degree(board, history[-1]):
                history = (*history, int(moved(board, history[-1], action)))
        if not fits:
            raise ValueError("a plan of the strategy does not fit the game; solve the game again")
        plan[history] = np.array(reply.actions)
    return plan


def read_strategy(path: Path) -> Strategy | None:
    """None if the file is something else."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return None
    content = read_data(path, _MAX_BYTES)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        return None
    return validate(Strategy, content, f"{path}: key")


def walks_of(game: PursuitEngine, solution: Solution) -> list[dict[str, Any]]:
    """The attacker's mix, as the option `attacker` takes it."""
    streets = game.level.scenario.streets
    return [
        {"probability": chance, "walk": nodes_of(game.board, streets, walk)}
        for walk, chance in solution.attack
    ]


def strategies_of(game: PursuitEngine, solution: Solution) -> dict[str, dict[str, Any]]:
    """Each side's file, as plain data."""

    def reply(history: Walk, actions: Any) -> dict[str, Any]:
        after = [action_to(game.board, *pair) for pair in pairwise(history)]
        return {"after": after, "actions": actions.tolist()}

    plans = [
        {"probability": chance, "replies": [reply(*own) for own in plan.items()]}
        for plan, chance in solution.defence
    ]
    mixes: list[dict[str, Any]] = [{"plans": plans}, {"walks": walks_of(game, solution)}]
    if solution.players:
        mixes = [{"player": name} for name in solution.players]
    head = {"format": FORMAT, "version": 1, "fingerprint": game.fingerprint}
    sides = (DEFENDERS, ATTACKER)
    return {side: head | {"side": side} | own for side, own in zip(sides, mixes, strict=True)}
