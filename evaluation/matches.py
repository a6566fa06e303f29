"""Whole episodes played by bots, many at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup, RandomBot, built_in_bots
from covey.core.game import Game, is_live
from covey.core.jit import Array
from covey.core.rng import streams
from covey.core.state_ops import map_leaves, take_rows
from covey.core.worlds import Worlds
from covey.evaluation.timing import Timing, without_compiling

#: Also how often a seated player that learns across episodes gets to use what it has learned.
WORLDS_AT_ONCE = 100
_OPENING_STREAM = 999


class Forfeit(Exception):
    """A player broke a rule. `status` is what Kaggle would call it."""

    def __init__(self, reason: str, status: str = "ERROR") -> None:
        super().__init__(reason)
        self.status = status


@dataclass
class Side:
    """Bots that play the same seats in some of the worlds."""

    bots: Sequence[Bot]
    rows: Array
    #: Receives the time of each move, unless the bots keep their own.
    timing: Timing | None = None
    forfeit: Forfeit | None = None
    #: (len(rows), A) Where its actions count, if not in all its bots' seats.
    seats: Array | None = None


class Bounds(NamedTuple):
    """On an episode, from outside its rules."""

    opening_moves: int = 0  # played at random, alike for equal seeds
    max_moves: int | None = None


_NO_BOUNDS = Bounds()


class Record(NamedTuple):
    """With its seed, all that is needed to play an episode again."""

    actions: Array  # (steps, A, U)
    forfeits: list[tuple[int, int, str]]  # step, agent of the full game, status


@dataclass
class Outcomes:
    """One value for each episode."""

    scores: Array
    metrics: dict[str, Array]
    records: dict[int, Record] = field(default_factory=dict)


def episode_seeds(seed: int, count: int) -> Array:
    """The first `count` seeds of an evaluation. A longer one starts with the same."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


def one_team(game: Game[Any], bots: Sequence[Bot]) -> list[Bot]:
    """Of a player that could take every side, the bots of the first."""
    team_of = game.full.team_of
    first = min(team_of[bot.agents[0]] for bot in bots)
    return [bot for bot in bots if team_of[bot.agents[0]] == first]


def with_fillers(game: Game[Any], sides: list[Side]) -> list[Side]:
    """For sides that are each alone in their worlds: `random` takes any other open seat."""
    fillers = [
        Side([bot], side.rows)
        for side in sides
        for bot in built_in_bots(game, "random")
        if not np.isin(bot.agents, Lineup(side.bots).agents).all()
    ]
    return fillers + sides


def play(
    game: Game[Any], bots: Sequence[Bot], seeds: Array, bounds: Bounds = _NO_BOUNDS
) -> Outcomes:
    """One episode for each seed, scored for the bots' team."""
    own, parts = np.isin(game.seats, Lineup(bots).agents), []
    for start in range(0, len(seeds), WORLDS_AT_ONCE):
        batch = seeds[start : start + WORLDS_AT_ONCE]
        sides = with_fillers(game, [Side(bots, np.arange(len(batch)))])
        parts.append(play_sides(game, sides, batch, (), bounds))
    return Outcomes(
        np.concatenate([part.scores[:, own].mean(axis=1) for part in parts]),
        {name: np.concatenate([p.metrics[name] for p in parts]) for name in parts[0].metrics},
    )


class _Playing:
    """A side in the middle of its episodes."""

    def __init__(self, side: Side, game: Game[Any], state: Any, seeds: Array) -> None:
        self.side, self.full, self.seeds = side, game.full, seeds[side.rows]
        self.everywhere = len(side.rows) == len(seeds)
        self.start(side.bots, state)

    def view(self, state: Any) -> Any:
        return state if self.everywhere else take_rows(state, self.side.rows)

    def start(self, bots: Sequence[Bot], state: Any) -> None:
        self.lineup, rows = Lineup(bots), np.arange(len(self.seeds))
        self.memories = self.lineup.allocate(len(rows))
        self.lineup.reset(self.memories, self.view(state), rows, self.seeds)

    def act(self, state: Any, live: Array, actions: Array, clock: Callable[[], float]) -> None:
        side, agents = self.side, self.lineup.agents
        live = live if self.everywhere else live[side.rows]
        if not (moves := int(live[:, agents].any(axis=1).sum())):
            return
        view, own = self.view(state), actions[side.rows]
        began = clock()
        self.lineup.act(self.memories, view, own)
        if side.timing is not None:
            side.timing.add(clock() - began, moves)
        if side.seats is not None:
            own = np.where(side.seats[..., None], own, actions[side.rows])
        actions[side.rows] = own


def play_sides(
    game: Game[Any],
    sides: Sequence[Side],
    seeds: Array,
    recorded: Sequence[int] = (),
    bounds: Bounds = _NO_BOUNDS,
) -> Outcomes:
    """An episode for each seed, with scores (W, A). The `recorded` rows come with their records.

    A side that forfeits is told to the game, and plays on as `idle`.
    """
    worlds, full = Worlds(game, len(seeds), seeds=seeds), game.full
    state = game.full_state(worlds.state)
    playing = [_Playing(side, game, state, seeds) for side in sides]
    actions = full.blank_actions(len(seeds))
    small = actions.dtype if game.continuous else np.min_scalar_type(game.choices)
    steps: list[Array] = []
    opener, luck = RandomBot(full, game.seats.tolist()), streams(seeds, _OPENING_STREAM)
    forfeits: dict[int, list[tuple[int, int, str]]] = {row: [] for row in range(len(seeds))}
    with without_compiling() as clock:
        while not game.over(worlds.state).all() and len(steps) != bounds.max_moves:
            live = is_live(full.status(state))
            if opening := len(steps) < bounds.opening_moves:
                opener.act(luck, state, actions)
            for player in () if opening else playing:
                try:
                    player.act(state, live, actions, clock)
                except Forfeit as forfeit:
                    player.side.forfeit, agent = forfeit, int(player.lineup.agents[0])
                    for row in player.side.rows.tolist():
                        full.forfeit(state, row, agent, forfeit.status)
                        forfeits[row].append((len(steps), agent, forfeit.status))
                    player.start(_stand_ins(full, player.lineup.agents), state)
                    player.act(state, live, actions, clock)
            joint = actions[:, game.seats, : game.units]
            steps.append(joint[list(recorded)].astype(small))
            worlds.step(joint)
    taken = np.array(steps)
    records = {
        row: Record(taken[: worlds.lengths[row], at], forfeits[row])
        for at, row in enumerate(recorded)
    }
    return Outcomes(game.scores(worlds.state, worlds.returns), game.metrics(worlds.state), records)


def filler_name(game: Game[Any]) -> str:
    return "idle" if "idle" in game.players else "random"


def _stand_ins(full: Game[Any], agents: Array) -> list[Bot]:
    groups = full.group_of[agents]
    return [full.make_bot(filler_name(full), agents[groups == g].tolist()) for g in set(groups)]


def play_back(game: Game[Any], seed: int, record: Record) -> Iterator[tuple[Any, Array]]:
    """Copies of the State and the returns so far, at the start and after each step.

    A forfeit is marked in the State from which its step starts.
    """
    worlds = Worlds(game, 1, seeds=[seed])
    for step in range(len(record.actions) + 1):
        for when, agent, status in record.forfeits:
            if when == step:
                game.full.forfeit(game.full_state(worlds.state), 0, agent, status)
        yield map_leaves(np.copy, worlds.state), worlds.returns.copy()
        if step < len(record.actions):
            worlds.step(record.actions[step][None])
