"""Whole episodes played by bots, many at once. `Match` is the one loop that plays them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup, RandomBot, built_in_bots
from covey.core.game import ACTING, Game, is_live
from covey.core.jit import Array
from covey.core.rng import streams
from covey.core.state_ops import map_leaves, take_rows
from covey.core.worlds import Worlds
from covey.evaluation.move_limit import MAX_MOVES, default_max_moves
from covey.evaluation.repeats import MoveDigests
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
    #: (len(rows), A) Where its actions count, if not in all its bots' seats.
    seats: Array | None = None
    #: By world.
    forfeits: dict[int, Forfeit] = field(default_factory=dict)


class Bounds(NamedTuple):
    """On an episode, from outside its rules."""

    opening_moves: int = 0  # played at random, alike for equal seeds
    max_moves: int | None = None  # None is `default_max_moves`


NO_BOUNDS = Bounds()


class EpisodeRecord(NamedTuple):
    """With its seed, all that is needed to play an episode again."""

    actions: Array  # (steps, A, U), of the open seats or else of every seat of the full game
    forfeits: list[tuple[int, int, str]]  # step, agent of the full game, status


@dataclass
class Outcomes:
    """One value for each episode."""

    scores: Array
    metrics: dict[str, Array]
    records: dict[int, EpisodeRecord] = field(default_factory=dict)


class Match:
    """An episode for each seed.

    A side that forfeits is told to the game, and the game's filler plays on in its place.
    """

    def __init__(
        self, game: Game[Any], sides: Sequence[Side], seeds: Array, bounds: Bounds = NO_BOUNDS
    ) -> None:
        self.game, self.sides, self.seeds, self.bounds = game, sides, seeds, bounds
        self.worlds = Worlds(game, len(seeds), seeds=seeds)
        #: The part of the worlds' State on which bots work.
        self.state = game.full_state(self.worlds.state)
        self.digests = MoveDigests(game.full, len(seeds))
        #: How often an agent has had to act, in all worlds together.
        self.decisions = 0
        #: For each world: step, agent of the full game, status.
        self.forfeits: list[list[tuple[int, int, str]]] = [[] for _ in seeds]

    def steps(self) -> Iterator[Array]:
        """Plays to the end or the cut, and stops before each step with its actions (W, A, U)."""
        game, full, worlds, state = self.game, self.game.full, self.worlds, self.state
        playing = [_Playing(side, self) for side in self.sides]
        actions, step = full.blank_actions(worlds.count), 0
        opener, luck = RandomBot(full, game.seats.tolist()), streams(self.seeds, _OPENING_STREAM)
        limit: float | None = self.bounds.max_moves
        with without_compiling() as clock:
            while not game.over(worlds.state).all():
                if limit is None and step == MAX_MOVES:  # only now, as it may build an environment
                    limit = default_max_moves(game)
                if step == limit:
                    break
                status = full.status(state).copy()
                if opening := step < self.bounds.opening_moves:
                    opener.act(luck, state, actions)
                # The list grows, so that a stand-in acts in the very step of the forfeit.
                for player in () if opening else playing:
                    if forfeits := player.act(status, actions, clock):
                        playing.append(self._stand_in(player, forfeits, step))
                joint = actions[:, game.seats, : game.units]
                yield joint
                worlds.step(joint)
                seated = game.seated_moves(worlds.state)
                self.digests.add(seated[0] if seated else actions, asked := status == ACTING)
                self.decisions += int(np.count_nonzero(asked))
                step += 1

    def _every_seats_moves(self) -> Iterator[Array]:
        """As `steps`, but after each step, and with the moves of the bots that hold seats."""
        for _ in itertools.islice(itertools.chain(self.steps(), [None]), 1, None):
            seated = self.game.seated_moves(self.worlds.state)
            assert seated is not None
            yield seated[0]

    def play(self, recorded: Sequence[int] = (), every_seat: bool = False) -> Outcomes:
        """Scores are (W, A). The `recorded` rows come with their records, which are to be played
        back in the full game if they have `every_seat`."""
        game, worlds, rows = self.game, self.worlds, np.array(recorded, np.int64)
        moved = game.full if every_seat else game
        small = np.float64 if moved.continuous else np.min_scalar_type(moved.choices)
        moves = self._every_seats_moves() if every_seat else self.steps()
        taken = np.array([joint[rows].astype(small) for joint in moves])
        records = {
            row: EpisodeRecord(taken[: worlds.lengths[row], at], self.forfeits[row])
            for at, row in enumerate(recorded)
        }
        scores = game.scores(worlds.state, worlds.returns)
        return Outcomes(scores, game.metrics(worlds.state), records)

    def _stand_in(self, player: "_Playing", forfeits: dict[int, Forfeit], step: int) -> "_Playing":
        full, side, agents = self.game.full, player.side, player.lineup.agents
        side.forfeits.update(forfeits)
        out = np.isin(side.rows, list(forfeits))
        for row, seats in zip(side.rows[out].tolist(), player.seats[out], strict=True):
            full.forfeit(self.state, row, agent := int(seats.argmax()), forfeits[row].status)
            self.forfeits[row].append((step, agent, forfeits[row].status))
        groups, name = full.group_of[agents], filler_name(full)
        bots = [full.make_bot(name, agents[groups == group].tolist()) for group in set(groups)]
        stand_in = _Playing(Side(bots, side.rows[out], seats=player.seats[out]), self)
        player.seats[out] = False
        return stand_in


class _Playing:
    """A side in the middle of its episodes."""

    def __init__(self, side: Side, match: Match) -> None:
        self.side, self.full, self.state = side, match.game.full, match.state
        self.everywhere = len(side.rows) == match.worlds.count
        self.lineup, count = Lineup(side.bots), len(side.rows)
        own = np.isin(np.arange(len(self.full.agents)), self.lineup.agents)
        self.seats = np.tile(own, (count, 1)) if side.seats is None else side.seats & own
        self.memories = self.lineup.allocate(count)
        self.lineup.reset(self.memories, self.view(), np.arange(count), match.seeds[side.rows])

    def view(self) -> Any:
        return self.state if self.everywhere else take_rows(self.state, self.side.rows)

    def act(self, status: Array, actions: Array, clock: Callable[[], float]) -> dict[int, Forfeit]:
        """Writes its moves into `actions`, and returns its new forfeits by world."""
        rows = self.side.rows
        moving = (is_live(status[rows]) & self.seats).any(axis=1)
        if not moving.any():
            return {}
        view, own = self.view(), actions[rows]
        began = clock()
        try:
            self.lineup.act(self.memories, view, own)
        except Forfeit as forfeit:
            return dict.fromkeys(rows[moving].tolist(), forfeit)
        if self.side.timing is not None:
            self.side.timing.add(clock() - began, int(moving.sum()))
        actions[rows] = np.where(self.seats[..., None], own, actions[rows])
        wrong = _illegal(self.full, view, own) & (self.seats & (status[rows] == ACTING))[..., None]
        return {
            int(rows[row]): Forfeit(f"played the illegal action {own[row, agent, unit]}", "INVALID")
            for row, agent, unit in np.argwhere(wrong)
        }


def _illegal(full: Game[Any], state: Any, actions: Array) -> Array:
    """Which of `actions` (W, A, U) are masked out, in a game whose rules give those no meaning."""
    if not full.masked or getattr(
        full, "allows_illegal", "external" not in type(full.unwrapped).__module__
    ):
        return np.zeros((1, 1, 0), np.bool_)
    return ~(full.legal(state) & (actions[..., None] == np.arange(full.choices))).any(axis=3)


class _Script(Bot):
    """Makes the recorded moves of every open seat. Its memory is the step."""

    def __init__(self, game: Game[Any], record: EpisodeRecord) -> None:
        super().__init__(game.full, game.seats.tolist())
        self.record = record

    def reset(self, memory: Array, state: Any, rows: Array, seeds: Array) -> None:
        memory[rows] = 0

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        step, memory[0] = int(memory[0]), memory[0] + np.uint64(1)
        for when, agent, status in self.record.forfeits:
            if when == step:
                self.game.forfeit(state, 0, agent, status)
        actions[0, self.agents, : self.record.actions.shape[2]] = self.record.actions[step]
        # Older records may hold an illegal move, which was played as the first legal one.
        if (wrong := _illegal(self.game, state, actions)).any():
            actions[wrong] = self.game.legal(state).argmax(axis=3)[wrong]


def rematch(game: Game[Any], seed: int, record: EpisodeRecord) -> Match:
    """The recorded episode, ready to be played again."""
    sides = [Side([_Script(game, record)], np.arange(1))]
    return Match(game, sides, np.array([seed], np.uint64), Bounds(max_moves=len(record.actions)))


def play_back(game: Game[Any], seed: int, record: EpisodeRecord) -> Iterator[tuple[Any, Array]]:
    """Copies of the State and the returns so far, at the start and after each step.

    A forfeit is marked in the State from which its step starts.
    """
    match = rematch(game, seed, record)
    for _ in itertools.chain(match.steps(), [None]):
        yield map_leaves(np.copy, match.worlds.state), match.worlds.returns.copy()


def play_sides(
    game: Game[Any],
    sides: Sequence[Side],
    seeds: Array,
    recorded: Sequence[int] = (),
    bounds: Bounds = NO_BOUNDS,
) -> Outcomes:
    return Match(game, sides, seeds, bounds).play(recorded)


def play(
    game: Game[Any], bots: Sequence[Bot], seeds: Array, bounds: Bounds = NO_BOUNDS
) -> Outcomes:
    """One episode for each seed, scored for the bots' team."""
    own, parts = np.isin(game.seats, Lineup(bots).agents), []
    for start in range(0, len(seeds), WORLDS_AT_ONCE):
        batch = seeds[start : start + WORLDS_AT_ONCE]
        sides = with_fillers(game, [Side(bots, np.arange(len(batch)))])
        parts.append(Match(game, sides, batch, bounds).play())
    return Outcomes(
        np.concatenate([part.scores[:, own].mean(axis=1) for part in parts]),
        {name: np.concatenate([p.metrics[name] for p in parts]) for name in parts[0].metrics},
    )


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


def filler_name(game: Game[Any]) -> str:
    return "idle" if "idle" in game.players else "random"
