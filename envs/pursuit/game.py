"""Pursuit-v0 as a Game."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, RandomBot
from covey.core.checks import within
from covey.core.game import ACTING, TERMINATED, Game, Group
from covey.core.jit import Array
from covey.core.options import unknown
from covey.envs.pursuit import observations, rules
from covey.envs.pursuit.attackers import AdaptiveAttacker, FixedAttacker, RandomAttacker
from covey.envs.pursuit.best_response import BestResponseAttacker
from covey.envs.pursuit.board import Board
from covey.envs.pursuit.defenders import Chase, Cover, Idle
from covey.envs.pursuit.level import Level, level_of
from covey.envs.pursuit.options import PursuitOptions
from covey.envs.pursuit.sources import BUILT_IN, load_scenario, naming_file
from covey.envs.pursuit.state import (
    CAUGHT,
    ESCAPED,
    RUNNING,
    SIGNAL_RANGE,
    TIMED_OUT,
    State,
    allocate,
)
from covey.envs.wrappers.fixed_opponents import FixedOpponents

DEFENDERS, ATTACKER = "defenders", "attacker"
_DEFENDERS: dict[str, Any] = {"random": RandomBot, "idle": Idle, "chase": Chase, "cover": Cover}
_ATTACKERS = {
    "random": RandomAttacker,
    "adaptive": AdaptiveAttacker,
    "best_response": BestResponseAttacker,
}


def build(options: PursuitOptions) -> Game[Any]:
    scenario = load_scenario(options)
    with naming_file(options.scenario):
        level = level_of(scenario)
    name = options.scenario if isinstance(options.scenario, str) else None
    unchanged = name in BUILT_IN and scenario is load_scenario(PursuitOptions(scenario=name))
    portable = {"scenario": name if unchanged else scenario, "signals": options.signals}
    game = Pursuit(level, PursuitOptions.model_validate(portable | {"attacker": None}))

    bots: list[Bot] = []
    if options.defenders is not None:
        if options.defenders not in _DEFENDERS:
            raise unknown("defenders", options.defenders, _DEFENDERS)
        bots.append(game.make_bot(options.defenders, game.groups[0].agents))
    if isinstance(options.attacker, str):
        if options.attacker not in _ATTACKERS:
            raise unknown("attacker", options.attacker, _ATTACKERS)
        bots.append(_ATTACKERS[options.attacker](game))
    elif options.attacker is not None:
        bots.append(FixedAttacker(game, options.attacker))
    if len(bots) == 2:
        raise ValueError("both sides are built-in players; set attacker=None or defenders=None")
    seats = {"attacker": options.attacker, "defenders": options.defenders}
    return (
        FixedOpponents(game, bots, PursuitOptions.model_validate(portable | seats))
        if bots
        else game
    )


class Pursuit(Game[State]):
    """The game with every seat open. An illegal move means staying put."""

    masked = simultaneous = True
    score_range = (0, 1)
    score_name = "win rate"
    scored_alone = True
    view_options = ("signals",)

    def __init__(self, level: Level, options: PursuitOptions) -> None:
        self.level = level
        board = level.board
        nodes, choices = board.moves.shape
        count = len(board.defender_starts)
        self.layout = layout = observations.layout_of(board, options.signals)
        space = spaces.Box(-1, 1, (layout.size,), np.float32)
        graph = {
            "nodes": nodes,
            "moves": choices,
            "node_columns": layout.clock,
            "embedded_columns": [layout.team, layout.history, layout.history + 1],
            "move_features": (layout.size - layout.moves) // choices,
        }
        signal = {DEFENDERS: [layout.clock + 1, layout.exits], ATTACKER: [0, 0]}
        networks = {side: {"graph": graph | {"signal_columns": signal[side]}} for side in signal}
        sides = {DEFENDERS: tuple(range(count)), ATTACKER: (count,)}
        super().__init__(
            "Pursuit-v0",
            options,
            [*(f"defender_{number}" for number in range(count)), ATTACKER],
            [
                Group(side, agents, space, choices, network=networks[side])
                for side, agents in sides.items()
            ],
            sides,
        )
        self.state_space = spaces.Box(0, 1, (2 * nodes + 1,), np.float32)
        self.players = dict.fromkeys(_DEFENDERS, (DEFENDERS,)) | {
            "random": (DEFENDERS, ATTACKER),
            "idle": (DEFENDERS, ATTACKER),
        }

    @property
    def board(self) -> Board:
        return self.level.board

    @property
    def fingerprint(self) -> str:
        return f"{self.id} scenario {self.level.scenario.digest}"

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        if name == "random" and self.agents[agents[0]] == ATTACKER:
            return RandomAttacker(self)
        return _DEFENDERS[name](self, agents)

    def allocate(self, worlds: int) -> State:
        return allocate(self.board, worlds)

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        rules.reset(self.board, state, rows, seeds)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        rules.step(self.board, state, actions, rewards)

    def _legal(self, state: State, out: Array) -> None:
        rules.legal(self.board, state, out)

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        observations.observe(self.board, self.layout, state, worlds, agents, out)

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        # All that is hidden from the defenders is the attacker's plan, which is its bot's memory.
        if team == ATTACKER:
            rules.redraw_defenders(self.board, state, seeds)

    def global_state(self, state: State) -> Array:
        return observations.global_state(self.board, state)

    def render(self, state: State, world: int) -> Array:
        from covey.envs.pursuit.render import render

        return render(self.level, state, world)

    def metrics(self, state: State) -> dict[str, Array]:
        return {
            "win_rate": state.outcome != ESCAPED,
            "capture_rate": state.outcome == CAUGHT,
        }

    def scores(self, state: State, returns: Array) -> Array:
        escaped = state.outcome[:, None] == ESCAPED
        return (escaped == (self.team_of == self.teams.index(ATTACKER))).astype(float)

    def _valid(self, state: State) -> bool:
        nodes, running = len(self.board.degree), state.outcome == RUNNING
        return (
            within(state.trail, 0, nodes)
            and within(state.defenders, 0, nodes)
            and within(state.time, 0, self.board.horizon + 1)
            and within(state.time[running], 0, self.board.horizon)
            and within(state.signal, 0, SIGNAL_RANGE)
            and within(state.outcome, RUNNING, TIMED_OUT + 1)
            and bool((state.status == np.where(running, ACTING, TERMINATED)[:, None]).all())
        )
