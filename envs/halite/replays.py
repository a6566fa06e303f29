"""Kaggle's replay files: read by playing them again, and written from States."""

import gzip
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.files import MEGABYTE, gunzip, read_bytes, replacing
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.core.state_ops import map_leaves
from covey.envs.halite import kaggle
from covey.envs.halite.events import Event
from covey.envs.halite.game import Halite
from covey.envs.halite.state import FAULT_NAMES, State

MAX_BYTES = 128 * MEGABYTE  # unpacked; a standard game has 2
SCHEMA_VERSION = 1
_SUFFIXES = (".json", ".json.gz")

#: One step of a replay: a dict for each seat.
Frame = list[dict[str, Any]]


@dataclass(frozen=True)
class Replay:
    """A recorded game, as far as covey's rules agree with the record.

    Stepping row `t` of `states` with `actions[t]` gives row `t + 1`; a forfeit in that step is
    already marked in row `t`.
    """

    game: Halite
    names: tuple[str, ...]  # the teams', or else the seats'
    states: State  # T rows
    actions: Array  # (T - 1, P, C)
    difference: str | None  # the first between the record and the rules

    def events(self) -> list[list[Event]]:
        """What happened in each of the T - 1 steps."""
        before = map_leaves(lambda array: array[:-1].copy(), self.states)
        return self.game.step_with_events(before, self.actions)


def read_replay(path: Path | str) -> Replay:
    """A replay in JSON, which may be gzipped or encoded twice."""
    path = Path(path)
    data = read_bytes(path, MAX_BYTES)
    try:
        return _play_again(_decode(data))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def replay_files(path: Path) -> list[Path]:
    """`path` itself, or the ".json" and ".json.gz" files anywhere in that folder."""
    if not path.is_dir():
        return [path]
    named = (file for file in path.rglob("[!.]*") if file.name.lower().endswith(_SUFFIXES))
    return sorted(file for file in named if file.is_file())


def _decode(data: bytes) -> Any:
    data = gunzip(data, MAX_BYTES) if data.startswith(b"\x1f\x8b") else data
    try:
        content = json.loads(data)
        return json.loads(content) if isinstance(content, str) else content
    except RecursionError:
        raise ValueError("nested too deeply to be a replay; check the file") from None
    except ValueError as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(f"cut off, or not JSON ({cause}); fetch the replay again") from None


def _frames_of(record: Any) -> list[Frame]:
    if not isinstance(record, dict) or "steps" not in record:
        raise ValueError("not a Kaggle replay, as it has no 'steps'; give an episode's JSON file")
    if (name := record.get("name", "halite")) != "halite":
        raise ValueError(f"a replay of {short_repr(name)}, not of Halite; give a Halite IV episode")
    if (version := record.get("schema_version", SCHEMA_VERSION)) != SCHEMA_VERSION:
        raise ValueError(
            f"schema_version {short_repr(version)} is not one that covey reads; upgrade it"
        )
    frames = record["steps"]
    if not isinstance(frames, list) or not frames:
        raise ValueError("holds no steps; fetch the replay again")
    for number, frame in enumerate(frames):
        whole = isinstance(frame, list) and len(frame) == len(frames[0]) > 0
        if not whole or not all(
            isinstance(seat, dict) and isinstance(seat.get("observation"), dict) for seat in frame
        ):
            raise ValueError(f"step {number} lacks a player's observation; fetch the replay again")
    return frames


def _play_again(record: Any) -> Replay:
    frames = _frames_of(record)
    if not isinstance(settings := record.get("configuration", {}), dict):
        raise ValueError("its configuration is not a mapping; fetch the replay again")
    game = kaggle.game_for(settings, len(frames[0]))
    state = kaggle.state_from(game, frames[0][0]["observation"])
    rows, actions = [map_leaves(np.copy, state)], []
    difference = _unlike_its_seed(game, state) or _compare(0, frames[0], state)
    for number, frame in enumerate([] if difference else frames[1:], start=1):
        if game.over(state)[0]:
            difference = f"step {number}: the record goes on, but the game is over"
            break
        # A frame holds the actions that led to it.
        orders = kaggle.actions_from(game, state, 0, [seat.get("action") for seat in frame])
        for player, seat in enumerate(frame):
            if seat.get("status") in FAULT_NAMES[1:]:
                game.forfeit(state, 0, player, seat["status"])
        rows[-1].players[...] = state.players
        game.step(state, orders[None])
        if difference := _compare(number, frame, state):
            break
        rows.append(map_leaves(np.copy, state))
        actions.append(orders.astype(np.int8))
    for key, ours in (("rewards", kaggle.rewards(state)), ("statuses", kaggle.statuses(state))):
        difference = difference or next(_differences(f"final {key}", record.get(key), ours), None)
    return Replay(
        game,
        _names(record, game),
        State(*map(np.concatenate, zip(*rows, strict=True))),
        np.array(actions, np.int8).reshape(-1, len(game.agents), game.units),
        difference,
    )


def _unlike_its_seed(game: Halite, state: State) -> str | None:
    # To early versions of Kaggle's engine, a seed of 0 meant none.
    if not game.options.random_seed or state.counts["step"][0]:
        return None
    seeded = game.allocate(1)
    game.reset(seeded, [0], [0])
    where = f"step 0 from randomSeed {game.options.random_seed}"
    return next(_unlike_board(where, kaggle.observation(state), seeded), None)


def _compare(number: int, frame: Frame, state: State) -> str | None:
    found = list(_unlike_board(f"step {number}", frame[0]["observation"], state))
    ours = zip(kaggle.statuses(state), kaggle.rewards(state), strict=True)
    for player, (seat, (status, reward)) in enumerate(zip(frame, ours, strict=True)):
        where = f"step {number}, player {player}"
        found += _differences(f"{where}, status", seat.get("status"), status)
        found += _differences(f"{where}, reward", seat.get("reward"), reward)
        found += _differences(f"{where}, seat", seat["observation"].get("player"), player)
    return found[0] if found else None


def _unlike_board(where: str, seen: dict[str, Any], state: State) -> Iterator[str]:
    ours = kaggle.observation(state)
    yield from _differences(f"{where}, step number", seen.get("step"), ours["step"])
    players, halite = seen.get("players"), seen.get("halite")
    if players != ours["players"]:
        yield _first_unlike_player(where, players, ours["players"])
    if halite != ours["halite"]:
        if not isinstance(halite, list) or len(halite) != len(ours["halite"]):
            yield _says(f"{where}, halite", halite, ours["halite"])
            return
        cell = next(cell for cell, amount in enumerate(halite) if amount != ours["halite"][cell])
        yield _says(f"{where}, halite on cell {cell}", halite[cell], ours["halite"][cell])


def _first_unlike_player(where: str, players: Any, ours: list[Any]) -> str:
    try:
        for number, (theirs, own) in enumerate(zip(players, ours, strict=True)):
            for part, kind in ((2, "ship"), (1, "shipyard")):
                for id in (*own[part], *theirs[part]):
                    if (unit := theirs[part].get(id)) != own[part].get(id):
                        what = f"{where}, player {number}, {kind} {short_repr(id)}"
                        return _says(what, unit, own[part].get(id))
            if theirs[0] != own[0]:
                return _says(f"{where}, player {number}, bank", theirs[0], own[0])
    except (TypeError, ValueError, LookupError, AttributeError):
        pass  # not even the shape is right
    return _says(f"{where}, players", players, ours)


def _differences(where: str, recorded: Any, ours: Any) -> Iterator[str]:
    """For values that a record may leave out, or give as null."""
    if isinstance(recorded, list) and isinstance(ours, list) and len(recorded) == len(ours):
        for player, pair in enumerate(zip(recorded, ours, strict=True)):
            yield from _differences(f"{where}, player {player}", *pair)
    elif recorded is not None and recorded != ours:
        yield _says(where, recorded, ours)


def _says(where: str, recorded: Any, ours: Any) -> str:
    shown = ["none" if value is None else short_repr(value) for value in (recorded, ours)]
    return f"{where}: the record has {shown[0]}, and the rules give {shown[1]}"


def _names(record: dict[str, Any], game: Halite) -> tuple[str, ...]:
    info = record.get("info")
    names = info.get("TeamNames") if isinstance(info, dict) else None
    if not isinstance(names, list) or len(names) != len(game.agents):
        return game.agents
    return tuple(str(name or seat) for name, seat in zip(names, game.agents, strict=True))


def frame(
    state: State,
    world: int = 0,
    answers: Sequence[Any] | None = None,
    overage: Sequence[float] | None = None,
) -> Frame:
    """A world as one step of a replay, given the Kaggle actions that led to it."""
    seats = []
    statuses, rewards = kaggle.statuses(state, world), kaggle.rewards(state, world)
    for player, (status, reward) in enumerate(zip(statuses, rewards, strict=True)):
        left = max(overage[player], 0) if overage else kaggle.OVERAGE_SECONDS
        seen = {"remainingOverageTime": left, "player": player}
        answer = answers[player] if answers else None
        valid = isinstance(answer, dict) and not kaggle.action_fault(answer)
        seats.append(
            {
                "action": {str(id): word for id, word in answer.items()} if valid else {},  # type: ignore[union-attr]
                "reward": reward,
                "info": {},
                "observation": seen if player else kaggle.observation(state, world, 0, left),
                "status": status,
            }
        )
    return seats


def write_replay(
    path: Path | str,
    configuration: dict[str, Any],
    frames: Sequence[Frame],
    names: Sequence[str] | None = None,
) -> None:
    """Write `frames` as Kaggle does, in place of any file at `path`; gzipped if that is ".gz"."""
    path = Path(path)
    record = {
        "id": str(uuid.uuid4()),
        "name": "halite",
        "title": "Halite 4",
        "version": "1.2.1",
        "schema_version": SCHEMA_VERSION,
        "configuration": configuration,
        "info": {"TeamNames": list(names)} if names else {},
        "steps": frames,
        "rewards": [seat["reward"] for seat in frames[-1]],
        "statuses": [seat["status"] for seat in frames[-1]],
    }
    data = json.dumps(record, separators=(",", ":")).encode()
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(data, 3) if path.suffix.lower() == ".gz" else data)
