"""flatland-rl's trajectory folders: writing an episode as one, and replaying one."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.core.files import MEGABYTE, claim_folder, is_litter, replacing, require_unused
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.options import short_repr, unknown
from covey.envs.flatland.formats.official_writer import official_pickle
from covey.envs.flatland.formats.sources import load_level, naming, own_format
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.level import Level
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.rail import FORWARD
from covey.envs.flatland.state import DONE, MOVING, STATE_NAMES, State, find_state
from covey.envs.flatland.timetable import REWARDS, as_speed

MAX_LOG = 2048 * MEGABYTE
LEVELS = "serialised_state"
_ACTIONS = "event_logs/ActionEvents.discrete_action.tsv"
_POSITIONS = "event_logs/TrainMovementEvents.trains_positions.tsv"
_OUTCOMES = "event_logs/TrainMovementEvents.trains_rewards_dones_infos.tsv"
_ARRIVED = "event_logs/TrainMovementEvents.trains_arrived.tsv"
_ACTION_NAMES = ("DO_NOTHING", "MOVE_LEFT", "MOVE_FORWARD", "MOVE_RIGHT", "STOP_MOVING")
_ACTION_OF = {
    text: number
    for number, name in enumerate(_ACTION_NAMES)
    for text in (str(number), f"{number}.0", name, f"RailEnvActions.{name}")
}
_POSITION = re.compile(r"\(\((\d+), *(\d+)\), *(\d)\)")
_WRAPPED_NUMBER = re.compile(r"np\.\w+\((\d+)\)|<[\w.]+: (\d)>")
_STATE = re.compile(r"'state': (?:<[\w.]+: )?(\d)")
_MALFUNCTION = re.compile(r"'malfunction': (?:np\.\w+\()?(\d+)")
_SPEED = re.compile(r"'speed': (?:Fraction\((\d+), ([1-9]\d*)\)|([\d.]+))")
_PART = re.compile(r"': (?:np\.\w+\()?([^,)}]+)")
_LEVEL_FORMATS = ("pkl", "json")
_TOLERANCE = 1e-6


class _Step(NamedTuple):
    """All N trains after one step."""

    trains: Array
    rewards: Array
    done: Array
    required: Array


def _started(level: Level) -> tuple[Flatland, State]:
    game = Flatland(FlatlandOptions(level=level, malfunctions="file", observation="none"))
    state = game.allocate(1)
    game.reset(state, [0], [0])
    return game, state


def _simulate(level: Level, actions: Array) -> tuple[list[_Step], dict[str, float]]:
    """Play five-way `actions` (steps, N) until they or the episode end."""
    (game, state), steps = _started(level), []
    for joint in actions:
        rewards = game.step(state, joint[None])[0]
        required = game.infos(state)["action_required"][0]
        steps.append(_Step(state.trains[0].copy(), rewards, state.status[0] != ACTING, required))
        if game.over(state)[0]:
            break
    return steps, {name: float(values[0]) for name, values in game.metrics(state).items()}


def _position(level: Level, train: Any) -> tuple[tuple[int, int], int] | None:
    if not MOVING <= train["state"] < DONE:
        return None
    row, column, heading = level.rail.coordinates(train["place"])
    return (row, column), heading


def write_trajectory(
    episode: Any,
    folder: str | os.PathLike[str],
    episode_id: str = "episode",
    world: int = 0,
    level_format: str = "pkl",
) -> None:
    """Write a finished episode of a game that was made with `record=True`.

    Args:
        episode: an environment, or a State.
        folder: a new folder, which gets flatland-rl's layout.
        episode_id: the episode's name in it.
        world: the row of the State.
        level_format: "pkl", which both engines replay, or "json", which only covey replays and
            which holds any acceleration, braking and penalties.
    """
    env = getattr(episode, "unwrapped", episode)
    state, folder = find_state(getattr(env, "game_state", episode)), Path(folder).expanduser()
    if level_format not in _LEVEL_FORMATS:
        raise unknown("level_format", level_format, _LEVEL_FORMATS)
    if state is None or not state.log.shape[1]:
        raise ValueError("the episode's actions were not kept; make Flatland-v0 with record=True")
    if not re.fullmatch(r"[A-Za-z][\w-]{0,99}", episode_id):
        raise ValueError(
            f"episode_id {short_repr(episode_id)} must be a letter, then letters or digits"
        )
    require_unused(folder, "choose another folder")
    level = state.levels[world]
    with naming(folder):
        remedy = "pass level_format='json', which covey alone replays"
        saved = official_pickle(level, remedy) if level_format == "pkl" else own_format(level)
    actions = state.log[world, : state.time[world], : level.trains]
    steps, metrics = _simulate(level, actions)
    if not steps or not steps[-1].done.all():
        raise ValueError("the episode has not ended; play it out before writing it")
    if steps[-1].trains.tobytes() != state.trains[world, : level.trains].tobytes():
        raise ValueError(
            "the episode does not follow from its level and actions, as after a redraw or under "
            "changed rules; write a real episode of Flatland-v0's rules"
        )

    def outcome(step: _Step, number: int) -> tuple[Any, ...]:
        train = step.trains[number]
        info = (
            f"{{'action_required': {step.required[number]}, 'malfunction': {train['broken']}, "
            f"'speed': {Fraction(int(train['speed']), level.timetable.unit)!r}, "
            f"'state': <TrainState.{STATE_NAMES[train['state']]}: {train['state']}>}}"
        )
        return step.rewards[number] + 0.0, info, step.done[number]

    each = [(time, number) for time in range(len(steps)) for number in range(level.trains)]
    tables: dict[str, tuple[str, Any]] = {
        _ACTIONS: ("agent_id action", ((t, n, actions[t, n]) for t, n in each)),
        _POSITIONS: (
            "agent_id position",
            ((t + 1, n, _position(level, steps[t].trains[n])) for t, n in each),
        ),
        _OUTCOMES: (
            "agent_id reward info done",
            ((t + 1, n, *outcome(steps[t], n)) for t, n in each),
        ),
        _ARRIVED: (
            "success_rate normalized_reward",
            [(len(steps) - 1, metrics["arrived"], metrics["normalized_reward"])],
        ),
    }
    with claim_folder(folder, "choose another folder"), replacing(folder) as draft:
        for part in (LEVELS, "event_logs"):
            (draft / part).mkdir(parents=True)
        (draft / LEVELS / f"{episode_id}.{level_format}").write_bytes(saved)
        for name, (columns, rows) in tables.items():
            with (draft / name).open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, delimiter="\t", lineterminator="\n")
                writer.writerow(["episode_id", "env_time", *columns.split()])
                writer.writerows((episode_id, *row) for row in rows)


@dataclass
class ReplayedEpisode:
    """A recorded episode as covey plays it."""

    episode: str
    trains: int
    steps: int
    metrics: dict[str, float]
    #: The first difference from the record in each kind of value, such as "positions".
    differences: dict[str, str] = field(default_factory=dict)
    #: Whose penalties the record has, if not the level's. flatland-rl's files do not say.
    rewards: str | None = None


def replay_trajectories(folder: str | os.PathLike[str]) -> list[ReplayedEpisode]:
    """Play each episode of a trajectory folder from its level and actions, and compare."""
    folder = Path(folder).expanduser()
    if not (levels := _level_files(folder)):
        raise FileNotFoundError(f"{folder}: no {LEVELS}/*.pkl in it; give a trajectory folder")
    return [_replay(folder, path) for path in levels.values()]


def _level_files(folder: Path) -> dict[str, Path]:
    """By episode, without the snapshots that flatland-rl takes on the way."""
    paths = sorted(path for kind in _LEVEL_FORMATS for path in (folder / LEVELS).glob(f"*.{kind}"))
    starts = (path for path in paths if not re.search(r"_step\d+$", path.stem))
    return {path.stem: path for path in starts if not is_litter(path.name)}


def _rows(path: Path, episode: str, *columns: str) -> Iterator[dict[str, str]]:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file; the trajectory folder is incomplete")
    with naming(path), path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        if path.stat().st_size > MAX_LOG:
            raise ValueError(f"larger than the limit of {MAX_LOG // MEGABYTE} MB")
        reader = csv.DictReader(file, delimiter="\t")
        try:
            for column in ("episode_id", *columns):
                if column not in (reader.fieldnames or ()):
                    raise ValueError(f"has no column {column!r}; write the trajectory again")
            for row in reader:
                if None in row.values():
                    raise ValueError(f"line {reader.line_num} is cut off; copy the file again")
                if row["episode_id"] == episode:
                    yield row
        except csv.Error as error:
            raise ValueError(f"not a table ({error}); write the trajectory again") from None


def _events(
    path: Path, episode: str, level: Level, *columns: str
) -> Iterator[tuple[int, int, dict[str, str]]]:
    for row in _rows(path, episode, "env_time", "agent_id", *columns):
        time, number = _number(path, row["env_time"]), _number(path, row["agent_id"])
        if not (0 <= time <= level.horizon and 0 <= number < level.trains):
            raise ValueError(f"{path}: the level has no step {time:g} with a train {number:g}")
        yield int(time), int(number), row


def _number(path: Path, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{path}: {short_repr(text)} is not a number; correct the file") from None


def _reward(path: Path, text: str) -> float:
    """`BaseDefaultRewards` gives a dict of its parts."""
    return sum(_number(path, part) for part in _PART.findall(text) or [text])


def recorded_trains(folder: Path, episode: str, rewards: str | None = None) -> tuple[Level, Array]:
    """The level of an episode, and its trains' records (steps, N) from the start."""
    level, steps, _ = _play_again(folder, _level_files(folder)[episode], rewards)
    return level, np.stack([_started(level)[1].trains[0], *(step.trains for step in steps)])


def _play_again(
    folder: Path, level_file: Path, rewards: str | None
) -> tuple[Level, list[_Step], dict[str, float]]:
    changes = {"rules": {"penalties": dict(REWARDS[rewards])}} if rewards else {}
    level, episode = load_level(level_file, **changes), level_file.stem
    if not level.malfunctions.fixed:
        raise ValueError(f"{level_file}: holds no random state, so it cannot be replayed")
    actions = np.full((level.horizon + 1, level.trains), FORWARD, np.int8)  # flatland-rl's filler
    for time, number, row in _events(folder / _ACTIONS, episode, level, "action"):
        if row["action"] not in _ACTION_OF:
            raise ValueError(f"{folder / _ACTIONS}: unknown action {short_repr(row['action'])}")
        actions[time, number] = _ACTION_OF[row["action"]]
    return level, *_simulate(level, actions)


def _replay(folder: Path, level_file: Path) -> ReplayedEpisode:
    replay = _compare(folder, level_file, None)
    if replay.differences.keys() != {"rewards"} or level_file.suffix != ".pkl":
        return replay
    others = (_compare(folder, level_file, name) for name in REWARDS if name != "default")
    return next((other for other in others if not other.differences), replay)


def _compare(folder: Path, level_file: Path, rewards: str | None) -> ReplayedEpisode:
    (level, steps, metrics), episode = _play_again(folder, level_file, rewards), level_file.stem
    replay = ReplayedEpisode(episode, level.trains, len(steps), metrics, rewards=rewards)
    for kind, where, recorded, played in _comparisons(folder, episode, level, steps, metrics):
        close = isinstance(played, float) and abs(played - recorded) <= _TOLERANCE
        if recorded != played and not close:
            replay.differences.setdefault(kind, f"{where}: recorded {recorded}, covey {played}")
    return replay


def _comparisons(
    folder: Path, episode: str, level: Level, steps: list[_Step], metrics: dict[str, float]
) -> Iterator[tuple[str, str, Any, Any]]:
    """The kind of value, where it is, what was recorded, and what covey has."""
    listed = np.zeros((len(steps), level.trains), np.bool_)
    for time, number, row in _events(folder / _POSITIONS, episode, level, "position"):
        if not 1 <= time <= len(steps):
            yield "ends", "the last step", time, len(steps)
            continue
        listed[time - 1, number] = True
        text = _WRAPPED_NUMBER.sub(lambda match: match[1] or match[2], row["position"])
        recorded: Any = None if not text or text.startswith(("(None", "None")) else short_repr(text)
        if found := _POSITION.fullmatch(text):
            recorded = (int(found[1]), int(found[2])), int(found[3])
        played = _position(level, steps[time - 1].trains[number])
        yield "positions", f"step {time}, train {number}", recorded, played
    yield "ends", "the number of positions", int(listed.sum()), listed.size

    path = folder / _OUTCOMES
    outcomes = _events(path, episode, level, "reward", "info", "done") if path.exists() else ()
    for time, number, row in outcomes:
        if not 1 <= time <= len(steps):
            yield "ends", "the last step", time, len(steps)
            continue
        step, where = steps[time - 1], f"step {time}, train {number}"
        train = step.trains[number]
        yield "rewards", where, _reward(path, row["reward"]), float(step.rewards[number])
        yield "ends", where, row["done"], str(step.done[number])
        for kind, pattern, name in (
            ("states", _STATE, "state"),
            ("malfunctions", _MALFUNCTION, "broken"),
        ):
            found = pattern.search(row["info"])
            yield kind, where, found and int(found[1]), int(train[name])
        yield (
            "speeds",
            where,
            _speed(path, row["info"]),
            float(train["speed"] / level.timetable.unit),
        )

    path = folder / _ARRIVED
    for row in _rows(path, episode, "success_rate"):
        yield "arrivals", "the share", _number(path, row["success_rate"]), metrics["arrived"]
        if row.get("normalized_reward"):
            recorded = _number(path, row["normalized_reward"])
            yield "rewards", "normalised", recorded, metrics["normalized_reward"]


def _speed(path: Path, info: str) -> float:
    if not (found := _SPEED.search(info)):
        return float("nan")
    if found[1]:
        return _number(path, found[1]) / _number(path, found[2])
    return float(as_speed(_number(path, found[3])))
