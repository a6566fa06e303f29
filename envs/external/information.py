"""Whether an ordinary environment holds anything that its agents could not know.

A search plans in a copy, so it sees whatever the copy holds. covey takes that to be harmless only
where random episodes show that the moves and the observations account for all of it.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.core.game import ACTING
from covey.core.jit import Array
from covey.envs.external.apis import Frame
from covey.envs.external.copies import Copier, contents, global_luck_kept, layers, luck_of
from covey.envs.external.stage import Stage

#: The modules of environments that are known to hide nothing.
_OPEN = (
    "gymnasium.envs.classic_control.",
    *(f"gymnasium.envs.toy_text.{name}" for name in ("cliffwalking", "frozen_lake", "taxi")),
    *(f"pettingzoo.classic.{name}." for name in ("chess", "connect_four", "go", "tictactoe")),
)
#: The modules of wrappers that only check, count and time.
_BYSTANDERS = ("gymnasium.wrappers.common", "pettingzoo.utils.wrappers.")

STEPS, _EPISODE_STEPS, _EPISODES, _MOST_NUMBERS = 3000, 500, 200, 2 * 10**7
_DEPTH, _BREADTH = 5, 32  # beyond these, a part of the state is compared as a whole

#: Numbers, or else bytes that are equal for equal things, by where they are in a value.
Parts = dict[tuple[Any, ...], Array | bytes]


def known_to_be_open(env: Any) -> bool:
    *wrappers, rules = layers(env)
    return (
        all(type(layer).__module__.startswith(_BYSTANDERS) for layer in wrappers)
        and type(rules).__module__.startswith(_OPEN)
        and not getattr(rules, "fickle_passenger", False)  # Taxi's one secret
    )


class Moment(NamedTuple):
    """An environment after a reset or a step. Histories are digests."""

    state: Parts
    seen: dict[Any, Array]
    acting: list[Any]
    moves: bytes
    known: dict[Any, bytes]  # each agent's own moves and observations
    before: bytes  # all moves, and all observations but these
    outcome: bytes
    lucky: bool  # whether a step has drawn from one of its generators
    comparable: bool  # False in a second episode, where it may have counted the first


class Probe:
    """Random episodes in pairs: the same moves on another seed, or other moves from some step."""

    def __init__(self, stage: Stage, legal: Callable[[Any, Frame], Array], steps: int) -> None:
        self._stage, self._legal, self._copier = stage, legal, Copier()
        self._moments: list[Moment] = []
        rng, draws, numbers = np.random.default_rng(0), np.zeros(_EPISODE_STEPS, np.int64), 0
        length = 1
        with global_luck_kept():
            for episode in range(_EPISODES):
                if episode % 2 == 0:
                    cut = rng.integers(max(length - 1, 1)) if episode % 8 else 0
                    draws[cut:] = rng.integers(2**63, size=_EPISODE_STEPS - cut)
                played = list(self._play((episode + 1) // 2, draws[:steps], episode % 8 == 3))
                self._moments += played
                length = len(played)
                numbers += length * sum(map(np.size, played[0].state.values()))
                numbers += length * sum(map(np.size, played[0].seen.values()))
                if episode > 2 and (len(self._moments) > steps or numbers > _MOST_NUMBERS):
                    break
        #: Whether any step drew on chance.
        self.lucky = any(moment.lucky for moment in self._moments)
        self._shown = {name: self._shown_to(name) for name in stage.names}

    def secret(self) -> str | None:
        """What an agent may not know, if there is any such thing."""
        by_moves: dict[Any, Parts] = {}
        by_knowledge: dict[Any, Parts] = {}
        sights: dict[Any, bytes] = {}
        outcomes: dict[bytes, bytes] = {}
        for now in self._moments:
            if now.acting and now.comparable:
                unseen = self._unseen(now.state)
                if part := _difference(by_moves.setdefault(now.moves, unseen), unseen):
                    return f"its {part} depends on chance, and is not in the observation"
                for name in now.acting:
                    first = by_knowledge.setdefault((name, now.known[name]), unseen)
                    if part := _difference(first, unseen):
                        return f"its {part} depends on moves that {name} does not see"
                sight, key = _digest(*now.seen.values()), (now.moves, _digest(*now.state.values()))
                if sights.setdefault(key, sight) != sight:
                    return "one state gives different observations"
            if not now.lucky and outcomes.setdefault(now.before, now.outcome) != now.outcome:
                return "episodes that look alike go on differently"
        return None

    def contradicts(self, env: Any, name: Any, observation: Any) -> bool:
        """Whether the running `env` would have given `name` another observation."""
        state, seen = self._state(env), _numbers(observation)
        for path, (own, theirs) in self._shown[name].items():
            if not isinstance(part := state.get(path), np.ndarray) or own.max() >= part.size:
                continue
            if theirs.max() >= seen.size or not np.array_equal(part[own], seen[theirs]):
                return True
        return False

    def _play(self, seed: int, draws: Array, again: bool) -> Iterator[Moment]:
        stage, env = self._stage, self._stage.create()
        for _ in range(1 + again):
            frame = stage.api.reset(env, seed)
        luck, move = luck_of(env), dict[int, list[int]]()
        moves, history, known = b"", b"", dict.fromkeys(stage.names, b"")
        for step, draw in enumerate(draws):
            seen = {name: _numbers(view) for name, view in frame.observations.items()}
            acting = [name for name in stage.names if frame.status.get(name) == ACTING]
            moves = _digest(moves, repr(move))
            before = _digest(history, moves) if step else _digest(*seen.values(), "start")
            history = _digest(before, *seen.values())
            known = {
                name: _digest(known[name], repr(move.get(number)), seen.get(name, b""))
                for number, name in enumerate(stage.names)
            }
            outcome = _digest(history, repr(frame.status), _numbers(frame.rewards))
            histories = moves, known, before, outcome
            yield Moment(
                self._state(env), seen, acting, *histories, luck != luck_of(env), not again
            )
            if not acting:
                return
            rng = np.random.default_rng(draw)
            masks = {stage.names.index(name): self._legal(name, frame) for name in acting}
            move = {a: (rng.random(m.shape) + m).argmax(axis=1).tolist() for a, m in masks.items()}
            frame = stage.play(env, move)

    def _state(self, env: Any) -> Parts:
        source, parts = layers(env), Parts()
        for depth, (layer, held) in enumerate(zip(source, self._copier.held(env), strict=False)):
            if not type(layer).__module__.startswith(_BYSTANDERS):
                parts.update(_parts(held, (depth,), source))
            parts.pop((depth, "_np_random_seed"), None)  # Gymnasium's note of the seed
        return parts

    def _shown_to(self, name: Any) -> dict[tuple[Any, ...], tuple[Array, Array]]:
        """For each part of the state: which of its numbers are always which of the observation."""
        moments = [now for now in self._moments if now.acting and name in now.seen]
        if len({now.seen[name].size for now in moments}) != 1:
            return {}
        seen = np.stack([now.seen[name] for now in moments], axis=1)
        places = {row.tobytes(): at for at, row in enumerate(seen) if (row != row[0]).any()}
        shown = {}
        for path, first in moments[0].state.items():
            parts: list[Any] = [now.state.get(path) for now in moments]
            if all(isinstance(p, np.ndarray) and p.size == np.size(first) for p in parts):
                found = np.array([places.get(row.tobytes(), -1) for row in np.stack(parts, axis=1)])
                if len(own := np.flatnonzero(found >= 0)):
                    shown[path] = own, found[own]
        return shown

    def _unseen(self, state: Parts) -> Parts:
        """`state` with zeros for what every agent is shown."""
        unseen = dict(state)
        for path in set.intersection(*map(set, self._shown.values())):
            if isinstance(part := state.get(path), np.ndarray):
                shown = [np.isin(range(part.size), own[path][0]) for own in self._shown.values()]
                unseen[path] = np.where(np.all(shown, axis=0), 0, part)
        return unseen


def _parts(value: Any, path: tuple[Any, ...], source: list[Any]) -> Iterator[tuple[Any, Any]]:
    inner: Any = None
    if isinstance(value, int | float | np.number | np.bool_) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    ):
        yield path, _numbers(value)
        return
    if isinstance(value, Mapping):
        inner = dict(value)
    elif isinstance(value, list | tuple | deque):
        if all(isinstance(item, int | float | np.number) for item in value):
            yield path, np.array(value, np.float32)
            return
        inner = dict(enumerate(value))
    elif type(value).__reduce_ex__ is object.__reduce_ex__ and not callable(value):
        own = all(value is not layer for layer in source) and not hasattr(value, "getstate")
        inner = getattr(value, "__dict__", None) if own else None
    if inner and (len(path) == 1 or (len(path) < _DEPTH and len(inner) <= _BREADTH)):
        for key, item in inner.items():
            yield from _parts(item, (*path, key), source)
    else:
        yield path, _digest(contents(value, source))


def _numbers(value: Any) -> Array:
    """All the numbers in an observation, as precise as observations usually are."""
    if isinstance(value, Mapping | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return np.concatenate([np.zeros(0, np.float32), *map(_numbers, items)])
    array = np.asarray(value)
    return array.astype(np.float32).ravel() if array.dtype.kind in "biuf" else _numbers(())


def _digest(*values: Any) -> bytes:
    summed = hashlib.blake2b(digest_size=16)
    for value in values:
        summed.update(value.encode() if isinstance(value, str) else value)
        summed.update(b"|")
    return summed.digest()


def _difference(first: Parts, second: Parts) -> str | None:
    """The name of an attribute in which they differ."""
    for path in () if first is second else first | second:
        if bytes(first.get(path, b"?")) != bytes(second.get(path, b"?")):
            return repr(path[1]) if path[1:] and isinstance(path[1], str) else "state"
    return None
