"""Pursuit's rules as a Game, on which its built-in players are built."""

import numpy as np
from gymnasium import spaces

from covey.core.checks import within
from covey.core.game import ACTING, TERMINATED, Game, Group
from covey.core.jit import Array
from covey.envs.pursuit import observations, rules
from covey.envs.pursuit.board import Board
from covey.envs.pursuit.level import Level
from covey.envs.pursuit.options import PursuitOptions
from covey.envs.pursuit.state import (
    CAUGHT,
    ESCAPED,
    RUNNING,
    SIGNAL_RANGE,
    TIMED_OUT,
    State,
    allocate,
)

DEFENDERS, ATTACKER = "defenders", "attacker"


class PursuitEngine(Game[State]):
    """The game with every seat open. An illegal move means staying put."""

    masked = allows_illegal = simultaneous = True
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

    @property
    def board(self) -> Board:
        return self.level.board

    @property
    def fingerprint(self) -> str:
        return f"{self.id} scenario {self.level.scenario.digest}"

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
