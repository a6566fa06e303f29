"""Scripted attackers. Each plans a whole route, and takes no notice of the defenders."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Experience
from covey.core.jit import Array, kernel
from covey.core.rng import below, uniform, weighted
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.options import MixedWalk
from covey.envs.pursuit.rules.board import are_positions, exit_at
from covey.envs.pursuit.rules.routes import ANY_EXIT, plan_routes
from covey.envs.pursuit.rules.state import ESCAPED, State
from covey.envs.pursuit.rules.walks import positions_of
from covey.envs.pursuit.solving.attacker_oracle import follow_walks
from covey.envs.wrappers.sampling import OPPONENT_STREAM, draw

WINDOW = 1_000  # episodes over which the adaptive attacker judges the exits
BEST_PICK_CHANCE = 0.1


class Plans(NamedTuple):
    rng: Array  # (W,)
    routes: Array  # (W, horizon + 1) the position to be in at each time


class RandomAttacker(Bot):
    """Takes a random route."""

    game: PursuitEngine

    def __init__(self, game: PursuitEngine) -> None:
        super().__init__(game, [len(game.agents) - 1])

    def allocate(self, worlds: int) -> Plans:
        routes = np.zeros((worlds, self.game.board.horizon + 1), np.int32)
        return Plans(np.zeros(worlds, np.uint64), routes)

    def reset(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        memory.rng[rows] = seeds
        self.plan(memory, state, rows, np.full(len(rows), ANY_EXIT))

    def plan(self, memory: Plans, state: State, rows: Array, goals: Array) -> None:
        level = self.game.level
        plan_routes(level.board, level.routes, state.trail, state.time, rows, goals, *memory)

    def act(self, memory: Plans, state: State, actions: Array) -> None:
        follow_walks(self.game.board, state, memory.routes, actions)

    def valid(self, memory: Plans) -> bool:
        return are_positions(self.game.board, memory.routes)


class FixedAttacker(RandomAttacker):
    """Takes one of the given walks, which may wait, and stays where that ends."""

    def __init__(self, game: PursuitEngine, mix: Sequence[MixedWalk]) -> None:
        super().__init__(game)
        streets = game.level.scenario.streets
        self._walks = np.array([positions_of(game.board, streets, own.walk) for own in mix])
        self._chances = [own.probability for own in mix]

    def reset(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        memory.routes[rows] = self._walks[draw(seeds, OPPONENT_STREAM, self._chances)]

    def redraw(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)


class ExitRecord(Experience):
    """How the latest episodes went for each exit, and how often each was the best pick."""

    def __init__(self, reachable: Array) -> None:
        self.recent = np.empty((0, 2), np.int64)  # exit, escaped
        self.picks = reachable.astype(np.int64)
        self._new_episodes = 0
        self._old_picks = self.picks.copy()

    def add(self, exits: Array, escaped: Array) -> None:
        self.recent = np.concatenate([self.recent, np.stack([exits, escaped], axis=1)])[-WINDOW:]
        self._new_episodes = min(self._new_episodes + len(exits), WINDOW)

    def escape_rates(self) -> Array:
        """An exit that was not tried lately counts as sure, so it gets another try."""
        exits, escaped = self.recent.T
        tries = np.bincount(exits, minlength=len(self.picks))
        escapes = np.bincount(exits, escaped, minlength=len(self.picks))
        return np.where(tries > 0, escapes / np.maximum(tries, 1), 1.0)

    def get_state(self) -> dict[str, Any]:
        return {
            "version": 1,
            "recent": self.recent.tolist(),
            "picks": self.picks.tolist(),
            "new_episodes": self._new_episodes,
            "new_picks": (self.picks - self._old_picks).tolist(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if len(state["picks"]) != len(self.picks):
            raise ValueError("the attacker's statistics are for another scenario's exits")
        self.recent = np.array(state["recent"], np.int64).reshape(-1, 2)
        self.picks = np.array(state["picks"], np.int64)
        self._new_episodes = 0
        self._old_picks = self.picks.copy()

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        # Interleaved, so that the window does not fill with the last runner's episodes alone.
        news = zip_longest(*(s["recent"][len(s["recent"]) - s["new_episodes"] :] for s in states))
        past = self.recent[: len(self.recent) - self._new_episodes].tolist()
        recent = past + [episode for turn in news for episode in turn if episode is not None]
        picks = self._old_picks + np.sum([state["new_picks"] for state in states], axis=0)
        return {
            "version": 1,
            "recent": recent[-WINDOW:],
            "picks": picks.tolist(),
            "new_episodes": 0,
            "new_picks": [0] * len(picks),
        }


class AdaptiveAttacker(RandomAttacker):
    """Picks an exit by how the exits have served it, and then a random route to that exit."""

    experience: ExitRecord

    def __init__(self, game: PursuitEngine) -> None:
        super().__init__(game)
        board = game.board
        self._reachable = board.run_distance[board.starts[0, -1]] <= board.horizon
        self.experience = ExitRecord(self._reachable)

    def reset(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        memory.rng[rows] = seeds
        rates = np.where(self._reachable, self.experience.escape_rates(), -1.0)
        best = np.flatnonzero(rates == rates.max())
        self.plan(memory, state, rows, _pick_exits(memory.rng, rows, best, self.experience.picks))

    def redraw(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)

    def finish(self, memory: Plans, state: State, rows: Array) -> None:
        exits = exit_at(self.game.board, memory.routes[rows, -1])
        aimed = exits >= 0
        self.experience.add(exits[aimed], state.outcome[rows][aimed] == ESCAPED)


@kernel
def _pick_exits(rng: Array, rows: Array, best: Array, picks: Array) -> Array:
    goals = np.empty(len(rows), np.int64)
    for i, world in enumerate(rows):
        if uniform(rng, world) < BEST_PICK_CHANCE:
            goals[i] = best[below(rng, world, len(best))]
            picks[goals[i]] += 1
        else:
            goals[i] = weighted(rng, world, picks)
    return goals
