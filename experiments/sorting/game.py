"""Sorting by programs as a Game."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from covey.core.checks import within
from covey.core.game import ABSENT
from covey.core.jit import Array
from covey.envs import Game, Group, Options
from covey.experiments.sorting import rules
from covey.experiments.sorting.programs import ACTIONS, LEVELS, LIST, TOP_LEVEL
from covey.experiments.sorting.rules import CALL, DIGITS, FEATURES, WORLD, State

_CELL = 24  # pixels


class SortingOptions(Options):
    level: int = Field(TOP_LEVEL, ge=1, le=TOP_LEVEL, description="of the episode's program")
    length: int = Field(7, ge=2, le=100, description="of the longest list")
    shortest: int | None = Field(None, ge=2, description="None gives every list the same length")
    presorted: float = Field(0, ge=0, le=1, description="the share of lists that start in order")


class Sorting(Game[State]):
    options: SortingOptions
    masked = True
    score_range = (0, 1)
    score_name = "success rate"

    def __init__(self, options: SortingOptions) -> None:
        if (options.shortest or 0) > options.length:
            raise ValueError("option 'shortest' is above 'length'; lower it")
        self.state_space = space = spaces.Box(0, 1, (FEATURES,), np.float32)
        groups, id = [Group("machine", (0,), space, ACTIONS)], "covey.experiments.sorting:Sorting"
        super().__init__(id, options, ["machine"], groups, {"machine": (0,)})

    def allocate(self, worlds: int) -> State:
        return State(
            np.full((worlds, 1), ABSENT, np.int8),
            np.zeros(worlds, WORLD),
            np.zeros((worlds, TOP_LEVEL), CALL),
            np.zeros((worlds, TOP_LEVEL + 1, LIST + self.options.length), np.int8),
        )

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        options = self.options
        state.calls[rows], state.tapes[rows] = 0, 0
        shortest = options.shortest or options.length
        rules.reset(state, rows, seeds, options.level, shortest, options.presorted)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        rules.step(state, actions, rewards)

    def _legal(self, state: State, out: Array) -> None:
        rules.legal(state, out)

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        rules.observe(state, worlds, out)

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        """Nothing is hidden, but a search's copy treats calls differently: see `rules.step`."""
        state.worlds["imagined"] = True

    def instructive(self, state: State) -> Array:
        """Only the episode's own program is trained, and only if all its calls succeeded."""
        return state.worlds["depth"] == 0

    def metrics(self, state: State) -> dict[str, Array]:
        return {"success": state.worlds["done"].copy(), "failed_call": state.worlds["depth"] > 0}

    def render(self, state: State, world: int) -> Array:
        """A bar for each number, above a row for each pointer."""
        tape = state.tapes[world, 0, : LIST + state.worlds["length"][world]]
        cells = np.full((DIGITS + LIST, self.options.length, 3), 255, np.uint8)
        cells[:DIGITS, : len(tape) - LIST][np.arange(DIGITS)[::-1, None] <= tape[LIST:]] = (
            70,
            110,
            170,
        )
        cells[DIGITS + np.arange(LIST), tape[:LIST]] = 220, 120, 40
        return cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1)

    def _valid(self, state: State) -> bool:
        length = state.worlds["length"][:, None, None]
        return (
            within(length, 2, self.options.length + 1)
            and within(state.worlds["depth"], 0, TOP_LEVEL)
            and all(within(state.calls[name], 0, ACTIONS) for name in ("program", "previous"))
            and within(state.tapes[..., LIST:], 0, DIGITS)
            and bool(((state.tapes[..., :LIST] >= 0) & (state.tapes[..., :LIST] < length)).all())
            and self._levels_fall(state)
        )

    def _levels_fall(self, state: State) -> bool:
        """Or a call could overflow the stack."""
        depth = state.worlds["depth"]
        innermost = state.calls["program"][np.arange(len(depth)), depth]
        return bool((LEVELS[innermost] + depth <= TOP_LEVEL).all())
