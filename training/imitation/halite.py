"""Examples to imitate, a whole game at a time: from a built-in teacher, or from replays."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import unknown
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.envs.halite.game import Halite
from covey.envs.halite.kaggle import halite_of
from covey.envs.halite.options import HaliteOptions
from covey.envs.halite.replays import read_replay, replay_files
from covey.envs.halite.state import CONVERT, SPAWN, State
from covey.envs.halite.symmetry import symmetries
from covey.policies.network_bot import NetworkBot
from covey.training.imitation.examples import Examples, ImitationSettings, Lesson

_GAMES_A_LESSON = 4

_logger = logging.getLogger(__name__)


class HaliteTeacher:
    """The `Teacher` for Halite."""

    def __init__(self, game: Game[Any], settings: ImitationSettings, gamma: float) -> None:
        for name in (settings.teacher, *settings.rivals):
            if name not in game.players:
                raise unknown("teacher or rival", name, game.players)
        self._game, self._settings, self._gamma = halite_of(game), settings, gamma
        self._symmetries = symmetries(self._game.options.size)
        self._library = None
        if settings.replays is not None:
            self._library = Library(settings.replays, self._game, settings.best_seats, gamma)

    def check(self) -> None:
        if self._library:
            self._library.lesson(np.random.default_rng(0))  # fails unless one replay can be used

    def lesson(self, student: Any, rng: np.random.Generator) -> tuple[Lesson, dict[str, float]]:
        settings = self._settings
        if self._library:
            known, lesson = len(self._library.skipped), self._library.lesson(rng)
            for cause in self._library.skipped[known:]:
                _logger.warning("skipping %s", cause)
            return lesson, {"replays_skipped": len(self._library.skipped)}
        plays = student is not None and rng.random() < settings.student_share
        rivals = settings.rivals[rng.integers(len(settings.rivals))]
        lesson = play_lesson(
            self._game,
            settings.teacher,
            rivals,
            student if plays else None,
            _GAMES_A_LESSON,
            settings.kept_share,
            self._gamma,
            rng,
        )
        return lesson, {} if lesson.score is None else {f"score_against_{rivals}": lesson.score}

    def varied(self, examples: Examples, rng: np.random.Generator) -> Examples:
        turn = self._symmetries[rng.integers(len(self._symmetries))]
        planes, legal, actions, returns = examples
        return Examples(turn.planes(planes), turn.legal(legal), turn.actions(actions), returns)


def play_lesson(
    game: Halite,
    teacher: str,
    rivals: str,
    student: Any,
    count: int,
    kept: float,
    gamma: float,
    rng: np.random.Generator,
) -> Lesson:
    """`count` games, with the `teacher`'s actions for the first seat on a share `kept` of turns.

    If `student` is a module it plays that seat, and so is taught on the positions that its own
    mistakes lead to.
    """
    worlds, rows = Worlds(game, count, int(rng.integers(2**63))), np.arange(count)
    state, seats = worlds.state, range(len(game.agents))
    teaching = Lineup([game.make_bot(teacher, [0])])
    playing = [game.make_bot(rivals, seats[1:])] if len(seats) > 1 else []
    if student is not None:
        playing.append(NetworkBot(game, [0], student, temperature=0))
    lineups = [teaching, *([Lineup(playing)] if playing else [])]
    memories = [lineup.allocate(count) for lineup in lineups]
    for lineup, memory in zip(lineups, memories, strict=True):
        lineup.reset(memory, state, rows, rng.integers(2**63, size=count, dtype=np.uint64))

    actions = game.blank_actions(count)
    turns, rewards = [], []
    chosen: list[Array] = []
    while (live := state.status[:, 0] == ACTING).any():
        teaching.act(memories[0], state, actions)
        # The opening comes once a game and decides all of it, so it is always kept.
        chosen.append(live & ((rng.random(count) < kept) | (len(chosen) < 2)))
        if len(picked := rows[chosen[-1]]):
            turns.append(_turns(game, take_rows(state, picked), 0, actions[picked, 0]))
        for lineup, memory in zip(lineups[1:], memories[1:], strict=True):
            lineup.act(memory, state, actions)
        rewards.append(worlds.step(actions)[0][:, 0])
    returns = _discounted(np.array(rewards), gamma)[np.array(chosen)]
    examples = Examples(*map(np.concatenate, zip(*turns, strict=True)), returns)  # type: ignore[call-arg]
    score = None if student is None else float(state.players["score"][:, 0].mean())
    return Lesson(examples, int(worlds.lengths.sum()), score)


class Library:
    """A folder of replays. One bad download among thousands should not end a run."""

    def __init__(self, folder: str, game: Halite, best_seats: int, gamma: float) -> None:
        if not Path(folder).exists():
            raise FileNotFoundError(f"{folder}: no such folder of replays; check the path")
        self._files = replay_files(Path(folder))
        if not self._files:
            raise ValueError(f"{folder}: holds no .json or .json.gz files; give Kaggle's replays")
        self._reading = game, best_seats, gamma
        #: Why each file that was dropped could not be used.
        self.skipped: list[str] = []

    def lesson(self, rng: np.random.Generator) -> Lesson:
        """From a file at random. One that cannot be used is dropped, unless it is the last."""
        while True:
            path = self._files[rng.integers(len(self._files))]
            try:
                return read_lesson(path, *self._reading)
            except (ValueError, OSError) as error:
                if len(self._files) == 1:
                    raise ValueError(f"none of the replays can be imitated: {error}") from None
                self._files.remove(path)
                self.skipped.append(str(error))


def read_lesson(path: Path, game: Halite, best_seats: int, gamma: float) -> Lesson:
    """The turns of the `best_seats` players of a replay, with rewards of the kind in `game`."""
    replay = read_replay(path)
    if replay.difference:
        raise ValueError(f"{path}: does not follow the rules ({replay.difference})")
    if (size := replay.game.options.size) != game.options.size:
        raise ValueError(f"{path}: has a board of size {size}; set size={size}")
    paid = {name: getattr(game.options, name) for name in ("reward", "reward_scale")}
    rules, steps = Halite(HaliteOptions(**replay.game.options.given(), **paid)), len(replay.actions)
    before = take_rows(replay.states, np.arange(steps))
    returns = _discounted(rules.step(take_rows(before, np.arange(steps)), replay.actions), gamma)
    parts = []
    for seat in np.argsort(-replay.states.players["score"][-1], kind="stable")[:best_seats]:
        # A player that is about to forfeit gave no orders worth copying.
        turns = np.flatnonzero(
            (before.status[:, seat] == ACTING) & (before.players["fault"][:, seat] == 0)
        )
        if len(turns):
            seen = _turns(rules, take_rows(before, turns), seat, replay.actions[turns, seat])
            parts.append((*seen, returns[turns, seat]))
    if not parts:
        raise ValueError(f"{path}: holds no moves")
    return Lesson(Examples(*map(np.concatenate, zip(*parts, strict=True))), steps)


def _turns(game: Halite, state: State, seat: int, actions: Array) -> tuple[Array, Array, Array]:
    """An order that the rules would ignore is taught as what would happen in its place."""
    rows = np.arange(len(actions))
    planes = game.observe(state, rows, np.full(len(rows), seat)).astype(np.float16)
    legal = game.legal(state)[:, seat].copy()
    unconverted = actions - CONVERT * (actions % SPAWN == CONVERT)
    for fallback in (unconverted, unconverted % SPAWN):
        allowed = np.take_along_axis(legal, actions[..., None], axis=2)[..., 0]
        actions = np.where(allowed, actions, fallback)
    return planes, legal, actions.astype(np.int8)


def _discounted(rewards: Array, gamma: float) -> Array:
    returns = rewards.astype(np.float32)
    for step in range(len(returns) - 2, -1, -1):
        returns[step] += gamma * returns[step + 1]
    return returns
