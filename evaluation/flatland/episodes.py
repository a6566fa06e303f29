"""A Flatland episode as the report shows it: trains on their track, and why they were late."""

import textwrap
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.core.state_ops import map_leaves
from covey.core.wrapper import layers
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.render import draw_track
from covey.envs.flatland.state import DONE, MALFUNCTION, MOVING, NOBODY, STATE_NAMES, TRAIN, State
from covey.evaluation.accounts import watched
from covey.evaluation.flatland.accounts import in_words
from covey.evaluation.flatland.causes import CAUSES
from covey.evaluation.flatland.delays import Delays
from covey.evaluation.flatland.diagrams import PHASES, journey
from covey.evaluation.flatland.traces import Trace
from covey.evaluation.matches import rematch
from covey.evaluation.report.episodes import Episode
from covey.evaluation.report.scenes import Scene, data_address

_BOARD_PIXELS = 1400
_STATES = ("#5a5a5a", "#b5b5b5", "#ee0000")  # arrived, on the map, jammed
_FOOTER_PIXELS, _LETTER_PIXELS = 22, 8
_NAMED = 3  # of the trains that one waited for
_EXPLAINED = {
    "normalized reward": "1 less the mean penalty of a train as a share of the time limit. It is 1 "
    "if no train is penalised, and 0 at worst.",
    "arrived": "The share of trains that reached their target, from 0 to 1.",
    "cancelled": "Trains per game that never departed.",
    "deadlocks": "Trains per game that could never again leave their cell.",
    "malfunctions": "Breakdowns per game of trains that had not yet arrived.",
    "override rate": "The share of attempts to enter a cell that the guard overrode.",
}


class FlatlandEpisode(Episode):
    measure = "share of trains arrived"

    def play_back(self, seed: int) -> None:
        """`states` are bare ones, for each step of the rules. A guard's would fill the memory."""
        trace = Trace(match := rematch(self.game, seed, self.record), TRAIN)
        for _ in watched(match, trace):
            pass
        ((level, self.trains, last),) = trace.episodes()
        self.delays = Delays(level, self.trains, last)
        end = map_leaves(np.copy, trace.state._replace(guard=(), log=trace.state.log[:, :0]))
        self.states = [
            end._replace(time=np.array([time]), trains=trains[None])
            for time, trains in enumerate(self.trains)
        ]
        if self._draws_itself:
            super().play_back(seed)

    @property
    def _draws_itself(self) -> bool:
        """Whether a user's wrapper has pictures of its own, for which it needs its own States."""
        return any(not own.internal and own._overrides("render") for own in layers(self.game))

    def curves(self) -> Array:
        return (self.trains["state"] == DONE).mean(axis=1)[None]

    @cached_property
    def _jams(self) -> Array:
        return _jammed_at(self.delays, _deadlocked_at(self.delays, self.trains))

    def picture(self, state: State) -> Array:
        """The game's own knows nothing of jams, which show only once the episode is over."""
        if self._draws_itself:
            return super().picture(state)
        frame = Image.fromarray(self.game.unwrapped.render(state, 0))
        image = Image.new(
            "RGB", (frame.width, frame.height + _FOOTER_PIXELS), frame.getpixel((0, 0))
        )
        image.paste(frame)
        if jammed := np.flatnonzero(self._jams[state.time[0]]).tolist():
            text = f"jammed {len(jammed)}: trains {', '.join(map(str, jammed))}"
            text = textwrap.shorten(text, frame.width // _LETTER_PIXELS, placeholder=" ...")
            font = ImageFont.load_default(14)
            ImageDraw.Draw(image).text((6, frame.height + 2), text, _STATES[-1], font)
        return np.array(image)

    def scene(self) -> Scene:
        return flatland_scene(self.delays, self.trains) | {"players": [{"name": self.names[0]}]}

    def ending(self) -> str:
        return _ending(self.delays.rows(), len(self.trains) - 1)

    def explained(self) -> dict[str, str]:
        return _EXPLAINED


EPISODE = FlatlandEpisode


def _destination_colour(number: int) -> str:
    """Pale, unlike any player's or state's, and never red."""
    return f"hsl({40 + number * 107 % 280} 85% 72%)"


def _deadlocked_at(delays: Delays, trains: Array) -> Array:
    """(steps, N). A deadlock lasts, so there was none if there is none at the end."""
    if not delays.deadlocked.any():
        return np.zeros(trains.shape, np.bool_)
    levels = addresses(np.full(len(trains), delays.level, object))
    return find_deadlocks(levels, np.ascontiguousarray(trains))


def _jammed_at(delays: Delays, deadlocked: Array) -> Array:
    """(steps, N): from when a train, and all that it queues behind, stood where they stayed."""
    since = np.where(deadlocked[-1], deadlocked.argmax(axis=0), delays.journeys["entered"])
    heads = np.where(delays.jammed & ~deadlocked[-1], delays.ahead, np.arange(len(since)))
    for _ in range(len(since).bit_length()):
        since, heads = np.maximum(since, since[heads]), heads[heads]
    return delays.jammed & (np.arange(len(deadlocked))[:, None] >= since)


def _why(delays: Delays, row: dict[str, Any]) -> str:
    """The causes of a train's delay, the largest first."""
    parts = {name: f"{name} {row[name]}" for name in CAUSES if row[name]}
    if len(waits := delays.waits[row["train"]]) == 1:
        parts["waiting"] += f" for train {min(waits)}"
    elif waits:
        named = [f"{steps} for train {other}" for other, steps in waits.most_common(_NAMED)]
        parts["waiting"] += f" ({', '.join(named)}{', …' if len(waits) > _NAMED else ''})"
    return ", ".join(parts[name] for name in sorted(parts, key=lambda name: -row[name]))


def _mark(delays: Delays, row: dict[str, Any], jammed: Array) -> tuple[int, str]:
    """The step at which to look at a train that was not on time, and what became of it."""
    number, last = row["train"], len(jammed) - 1
    cause = max(CAUSES, key=row.__getitem__)
    why = f": {cause} {row[cause]}" if row[cause] else ""
    if row["outcome"] == "late":
        return row["arrived"], f"arrives {row['late']} late{why or ', as soon as it could'}"
    if row["outcome"] == "cancelled":
        return min(int(delays.journeys["ready"][number]), last), f"is cancelled{why}"
    if row["outcome"] == "under way":
        return last, f"has not arrived{why}"
    other = delays.ahead[number]
    where = "nose to nose with" if delays.ahead[other] == number else "behind"
    where = "" if other == NOBODY else f" {where} train {other}"
    return int(jammed[:, number].argmax()), f"is {row['outcome']}{where}"


def _ending(rows: list[dict[str, Any]], step: int) -> str:
    outcomes = Counter(row["outcome"] for row in rows)
    arrived = outcomes["on time"] + outcomes["late"]
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    why = "when every train had arrived" if arrived == len(rows) else "with trains still to arrive"
    return f"The game ended at step {step:,}, {why}. Trains: {counts}."


def _facts(delays: Delays, row: dict[str, Any]) -> dict[str, Any]:
    service, why = delays.level.timetable.services[row["train"]], _why(delays, row)
    return {
        "outcome": f"{row['late']} late" if row["late"] else row["outcome"],
        "earliest departure": int(service["earliest_departure"]),
        "departed": row["departed"] or "never",
        "soonest arrival": row["soonest"] or "never",
        "latest arrival": "any time" if row["due"] is None else row["due"],
        "arrived": row["arrived"] or "never",
        "delay": f"{row['delay']}: {why}" if why else 0,
        **({"stops missed": row["stops missed"]} if row["stops missed"] else {}),
        "reward": round(row["reward"], 2),
    }


def flatland_scene(delays: Delays, trains: Array) -> Scene:
    """`trains` (steps, N) are the trains' records, from the start."""
    rail, timetable, rows = delays.level.rail, delays.level.timetable, delays.rows()
    jammed = _jammed_at(delays, stuck := _deadlocked_at(delays, trains))
    fields = [trains[name] for name in ("state", "place", "speed", "broken")]
    shown = np.stack([*fields, stuck, jammed], -1)
    changed = np.r_[np.ones_like(stuck[:1]), (shown[1:] != shown[:-1]).any(axis=-1)]
    coordinates = rail.places[["column", "row", "heading"]].tolist()

    units, marks = [], []
    for number, (service, row) in enumerate(zip(timetable.services, rows, strict=True)):
        name, track, steps = f"train {number}", [], np.flatnonzero(changed[:, number])
        for step, values in zip(steps.tolist(), shown[steps, number].tolist(), strict=True):
            state, place, speed, broken, locked, in_jam = values
            x, y, heading = coordinates[place]
            where = [x, y] if MOVING <= state < DONE else [None, None]
            word = "jammed" if in_jam else STATE_NAMES[state].lower().replace("_", " ")
            figures = ["deadlocked" if locked else word, round(speed / timetable.unit, 3), broken]
            track.append([step, *where, heading, *figures, bool(in_jam or state == MALFUNCTION)])
        units.append(
            {
                "name": name,
                "shape": "train",
                "colour": _destination_colour(int(service["goal"])),
                "facts": _facts(delays, row),
                "track": track,
                "targets": [coordinates[place][:2] for place in timetable.goals[service["goal"]]],
                "journey": journey(delays, number),
            }
        )
        if row["outcome"] != "on time":
            step, text = _mark(delays, row, jammed)
            at = coordinates[trains["place"][step, number]][:2]
            marks.append({"step": step, "unit": name, "at": at, "text": f"{name} {text}"})
    height, width = rail.grid.shape
    on_map = (trains["state"] >= MOVING) & (trains["state"] < DONE)
    counts = {"arrived": trains["state"] == DONE, "on the map": on_map, "jammed": jammed}
    pixels = int(np.clip(_BOARD_PIXELS // max(width, height), 6, 48))
    worst = min(rows, key=lambda row: (not row["departed"], row["reward"], -row["delay"]))
    return {
        "steps": list(range(len(trains))),
        "width": width,
        "height": height,
        "background": data_address(draw_track(rail, pixels)),
        "fields": ["state", "speed", "malfunction left"],
        "units": units,
        "marks": sorted(marks, key=lambda mark: mark["step"]),
        "legend": f"Played by {in_words(timetable.rules)}. A train has its destination's colour, "
        "and a red edge if jammed or broken.",
        "ending": _ending(rows, len(trains) - 1),
        "phases": PHASES,
        "featured": worst["train"],
        "series": [
            {"name": name, "colour": own} for name, own in zip(counts, _STATES, strict=True)
        ],
        "curves": {"trains": [values.sum(axis=1).tolist() for values in counts.values()]},
    }
