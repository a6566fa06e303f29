"""Episodes as the page's viewer draws them.

A scene is either `frames`, pictures that any game can give, or a board of `width` by `height` cells
with `units` on it. A unit's `track` has a row [step, x, y, heading, *fields] for each step at which
it changed, with x null while it is off the board. `marks` are the moments worth jumping to.
"""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.level import Level
from covey.envs.flatland.render import draw_track
from covey.envs.flatland.state import DONE, MALFUNCTION, MOVING, STATE_NAMES
from covey.envs.flatland.timetable import NEVER
from covey.envs.halite import Replay
from covey.envs.halite.state import id_text

Scene = dict[str, Any]

MAX_PICTURES = 120
_BOARD_PIXELS = 1400


def sample_steps(count: int) -> list[int]:
    """At most MAX_PICTURES of `count` steps, with the first and the last."""
    return np.linspace(0, count - 1, min(count, MAX_PICTURES)).round().astype(int).tolist()


def _data_address(image: Image.Image) -> str:
    packed = io.BytesIO()
    image.save(packed, "WEBP", lossless=True, method=1)
    return f"data:image/webp;base64,{base64.b64encode(packed.getvalue()).decode()}"


def picture_scene(game: Game[Any], states: Sequence[Any]) -> Scene:
    steps = sample_steps(len(states))
    frames = [_data_address(Image.fromarray(game.render(states[step], 0))) for step in steps]
    return {"steps": steps, "frames": frames}


def halite_scene(replay: Replay, accounts: list[dict[str, Any]]) -> Scene:
    states, size = replay.states, replay.game.rules.size
    units: dict[tuple[str, int], dict[str, Any]] = {}
    before: dict[tuple[str, int], list[Any]] = {}
    for row, (_, ships, yards, _) in enumerate(states.counts.tolist()):
        now: dict[tuple[str, int], list[Any]] = {
            ("shipyard", id): [owner, cell % size, cell // size, None]
            for id, cell, owner in states.yards[row, :yards].tolist()
        } | {
            ("ship", id): [owner, cell % size, cell // size, None, round(cargo, 3)]
            for cargo, id, cell, owner, _ in states.ships[row, :ships].tolist()
        }
        for (kind, id), seen in now.items():
            if (kind, id) not in units:
                facts = {"player": replay.names[seen[0]]}
                unit = {"name": f"{kind} {id_text(id)}", "shape": kind, "colour": seen[0]}
                units[kind, id] = unit | {"facts": facts, "track": []}
            if seen != before.get((kind, id)):
                units[kind, id]["track"].append([row, *seen[1:]])
        for gone in before.keys() - now.keys():
            units[gone]["track"].append([row, None])
        before = now
    steps = states.counts["step"].tolist()
    marks = [
        {
            "step": loss["step"] - steps[0],
            "unit": f"{loss['unit']} {loss['id']}",
            "at": [loss["cell"] % size, loss["cell"] // size],
            "text": f"{account['name']} loses {loss['unit']} {loss['id']}: {loss['cause']}",
        }
        for account in accounts
        for loss in account["losses"]
    ]
    amounts = states.halite.round().clip(0, 2**16 - 1).astype("<u2")
    return {
        "steps": steps,
        "width": size,
        "height": size,
        "heat": base64.b64encode(amounts.tobytes()).decode(),
        "fields": ["cargo"],
        "units": sorted(units.values(), key=lambda unit: unit["shape"] == "ship"),
        "marks": sorted(marks, key=lambda mark: mark["step"]),
        "names": list(replay.names),
        "curves": {
            name: [account["curves"][name] for account in accounts]
            for name in accounts[0]["curves"]
        },
    }


def flatland_scene(level: Level, trains: Array) -> Scene:
    """`trains` (steps, N) are the trains' records, from the start."""
    rail, timetable = level.rail, level.timetable
    trains = np.ascontiguousarray(trains[:, : level.trains])
    stuck = find_deadlocks(addresses(np.full(len(trains), level, object)), trains)
    shown = np.stack([trains[name] for name in ("state", "place", "speed", "broken")] + [stuck], -1)
    changed = np.r_[np.ones_like(stuck[:1]), (shown[1:] != shown[:-1]).any(axis=-1)]

    def cell(place: int) -> list[int]:
        return [int(part) for part in rail.coordinates(place)[1::-1]]

    units, marks = [], []
    for number, service in enumerate(timetable.services):
        name, track = f"train {number}", []
        for step in np.flatnonzero(changed[:, number]).tolist():
            state, place, speed, broken, locked = shown[step, number].tolist()
            where = cell(place) if MOVING <= state < DONE else [None, None]
            word = "deadlocked" if locked else STATE_NAMES[state].lower().replace("_", " ")
            figures = [word, round(speed / timetable.unit, 3), broken]
            alarm = bool(locked or state == MALFUNCTION)
            track.append([step, *where, int(rail.coordinates(place)[2]), *figures, alarm])
        deadline = int(service["latest_arrival"])
        facts = {
            "earliest departure": int(service["earliest_departure"]),
            "latest arrival": deadline if deadline < NEVER else "any time",
            "reward": round(float(trains["score"][-1, number]), 2),
        }
        unit = {"name": name, "shape": "train", "colour": int(service["goal"]), "facts": facts}
        targets = [cell(place) for place in timetable.goals[service["goal"]]]
        units.append(unit | {"track": track, "targets": targets})
        if stuck[:, number].any():
            step = int(stuck[:, number].argmax())
            at = cell(trains["place"][step, number])
            marks.append({"step": step, "unit": name, "at": at, "text": f"{name} is deadlocked"})
    height, width = rail.grid.shape
    on_map = (trains["state"] >= MOVING) & (trains["state"] < DONE)
    counts = {"arrived": trains["state"] == DONE, "on the map": on_map, "deadlocked": stuck}
    pixels = int(np.clip(_BOARD_PIXELS // max(width, height), 6, 48))
    return {
        "steps": list(range(len(trains))),
        "width": width,
        "height": height,
        "background": _data_address(draw_track(rail, pixels)),
        "fields": ["state", "speed", "malfunction left"],
        "units": units,
        "marks": sorted(marks, key=lambda mark: mark["step"]),
        "names": list(counts),
        "curves": {"trains": [values.sum(axis=1).tolist() for values in counts.values()]},
    }
