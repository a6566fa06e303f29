"""Pursuit's rules as a Game, on which its built-in players are built."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.checks import within
from covey.core.game import ABSENT, ACTING, TERMINATED, WAITING, Game, Group, Kernels
from covey.core.jit import Array
from covey.envs.pursuit.level import Level
from covey.envs.pursuit.observations import choices, no_exits, vector
from covey.envs.pursuit.options import PursuitOptions
from covey.envs.pursuit.rules import step as rules
from covey.envs.pursuit.rules.board import Board, are_positions, map_of
from covey.envs.pursuit.rules.state import (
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

    masked = allows_illegal = True
    score_range = (0, 1)
    score_name = "win rate"
    scored_alone = True
    teams_vary = True
    training_options = ("attacker", "defenders")
    view_options = ("observation", "signals")

    def __init__(self, level: Level, options: PursuitOptions) -> None:
        self.level, self.any_level = level, options.observation == "choices"
        self.simultaneous = not options.attacker_sees
        self.variant = "" if level.has_exits else "no-exits"
        #: How many values of the signal the defenders can tell apart.
        self.signals = options.signals or SIGNAL_RANGE
        nodes, count, moves, _ = level.shape
        sides = {DEFENDERS: tuple(range(count)), ATTACKER: (count,)}
        groups = []
        for side, agents in sides.items():
            shape, network = self._view(side == ATTACKER)
            space = spaces.Box(-1, 1, shape, np.float32)
            groups.append(Group(side, agents, space, moves, network=network))
        names = [*(f"defender_{number}" for number in range(count)), ATTACKER]
        super().__init__("Pursuit-v0", options, names, groups, sides)
        self.state_space = spaces.Box(0, 1, (2 * nodes + 1,), np.float32)

    def _view(self, of_attacker: bool) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The shape of a side's observation, and the settings of its network."""
        moves = self.level.shape.choices
        if self.any_level:
            rows = (choices if self.level.has_exits else no_exits).layout_of(moves, of_attacker)
            return rows.shape, {"choices": rows._asdict()}
        layout = self.layout
        graph = {
            "nodes": len(self.board.moves),
            "moves": moves,
            "node_columns": layout.clock,
            "embedded_columns": [layout.team, layout.history, layout.history + 1],
            "move_features": (layout.size - layout.moves) // moves,
            "signal_columns": [0, 0] if of_attacker else [layout.clock + 1, layout.exits],
        }
        return (layout.size,), {"graph": graph}

    @cached_property
    def layout(self) -> vector.Layout:
        return vector.layout_of(self.board, self.signals)

    @property
    def board(self) -> Board:
        return self.level.board

    @property
    def fingerprint(self) -> str:
        return f"{self.id} {self.level.name}"

    def allocate(self, worlds: int) -> State:
        return allocate(self.board, worlds)

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        rules.reset(self.board, state, rows, seeds)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        rules.step(self.board, state, actions, rewards)

    def _legal(self, state: State, out: Array) -> None:
        rules.legal(self.board, state, out)

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        level, of_attacker = self.level, agents[0] == len(self.agents) - 1
        if not self.any_level:
            vector.observe(self.board, self.layout, state, worlds, agents, out)
        elif not level.has_exits:
            tools = self.board, level.distance_cache, level.pair_tables
            if of_attacker:
                no_exits.observe_attacker(*tools, state, worlds, out)
            else:
                no_exits.observe_defenders(*tools, state, worlds, agents, out)
        elif of_attacker:
            choices.observe_attacker(self.board, self.level.watches, state, worlds, out)
        else:
            moves = self.level.team_moves(state, worlds, self.signals)
            known = self.board, self.level.watches, self.signals, state
            choices.observe_defenders(*known, moves, worlds, agents, out)

    @property
    def kernels(self) -> Kernels | None:
        if self.any_level:  # its observations need plans that are kept in Python
            return None
        observe = partial(vector.observe, self.board, self.layout)
        return Kernels(partial(rules.step, self.board), partial(rules.legal, self.board), observe)

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        # All that is hidden from the defenders is the attacker's plan, which is its bot's memory.
        if team == ATTACKER:
            rules.redraw_defenders(self.board, state, seeds)

    def global_state(self, state: State) -> Array:
        return vector.global_state(self.board, self.level.shape.nodes, state)

    def render(self, state: State, world: int) -> Array:
        from covey.envs.pursuit.render import render

        return render(self.level, state, world)

    def metrics(self, state: State) -> dict[str, Array]:
        return {
            "win_rate": state.outcome != ESCAPED,
            "capture_rate": state.outcome == CAUGHT,
            **({} if self.level.has_exits else {"steps": state.time.copy()}),
        }

    def scores(self, state: State, returns: Array) -> Array:
        escaped = state.outcome[:, None] == ESCAPED
        return (escaped == (self.team_of == self.teams.index(ATTACKER))).astype(float)

    def _valid(self, state: State) -> bool:
        board, running = self.board, state.outcome == RUNNING
        if not (are_positions(board, state.trail) and are_positions(board, state.defenders)):
            return False
        maps, absent = map_of(board, state.trail[:, :1]), state.defenders == board.spare
        walked = np.arange(board.horizon + 1) <= state.time[:, None]
        status = np.where(running, ACTING, TERMINATED)[:, None].repeat(len(self.agents), axis=1)
        if board.attacker_sees:
            attackers_turn = state.status[:, -1] == ACTING
            status[running & attackers_turn, :-1] = status[running & ~attackers_turn, -1] = WAITING
        status[:, :-1][absent] = ABSENT
        return (
            bool((state.trail != board.spare).all())
            and within(state.trail[:, 0], 0, len(board.degree))
            and bool(((map_of(board, state.trail) == maps) | ~walked).all())
            and bool(((map_of(board, state.defenders) == maps) | absent).all())
            and bool((absent == (board.starts[maps[:, 0], :-1] == board.spare))[running].all())
            and within(state.time, 0, board.horizons[maps[:, 0]] + ~running)
            and within(state.signal, 0, SIGNAL_RANGE)
            and within(state.outcome, RUNNING, TIMED_OUT + 1)
            and bool((state.status == status).all())
        )
