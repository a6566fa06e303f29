"""A Flatland episode as the report shows it: trains on their track."""

from functools import cached_property

import numpy as np

from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.level import Level
from covey.envs.flatland.render import draw_track
from covey.envs.flatland.state import DONE, MALFUNCTION, MOVING, STATE_NAMES
from covey.envs.flatland.timetable import NEVER
from covey.evaluation.report.episodes import Episode
from covey.evaluation.report.scenes import Scene, data_address

_BOARD_PIXELS = 1400
_STATES = ("#5a5a5a", "#b5b5b5", "#ee0000")  # arrived, on the map, deadlocked


class FlatlandEpisode(Episode):
    measure = "share of trains arrived"

    @cached_property
    def trains(self) -> Array:
        return np.concatenate([state.trains for state in self.bare_states])

    @property
    def level(self) -> Level:
        return self.bare_states[0].levels[0]

    def curves(self) -> Array:
        return (self.trains["state"] == DONE).sum(axis=1)[None] / self.level.trains

    def scene(self) -> Scene:
        return flatland_scene(self.level, self.trains) | {"players": [{"name": self.names[0]}]}


EPISODE = FlatlandEpisode


def _destination_colour(number: int) -> str:
    """Pale, unlike any player's or state's, and never red."""
    return f"hsl({40 + number * 107 % 280} 85% 72%)"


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
        unit = {
            "name": name,
            "shape": "train",
            "colour": _destination_colour(int(service["goal"])),
            "facts": facts,
        }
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
        "background": data_address(draw_track(rail, pixels)),
        "fields": ["state", "speed", "malfunction left"],
        "units": units,
        "marks": sorted(marks, key=lambda mark: mark["step"]),
        "legend": "A train has its destination's colour, and a red edge if deadlocked or broken.",
        "series": [
            {"name": name, "colour": own} for name, own in zip(counts, _STATES, strict=True)
        ],
        "curves": {"trains": [values.sum(axis=1).tolist() for values in counts.values()]},
    }
