"""Random levels on tangled track, with loops, crossings and dead ends."""

import numpy as np
from flatland_levels import piece

from covey.envs.flatland import load_level
from covey.envs.flatland.rail import COLUMN_STEP, ROW_STEP, UNREACHABLE, Rail

STEPS = 5000


def tangled_grid(rng, side):
    """Random walks that run over one another, and end in buffers where they meet no track."""
    links, ends = {}, set()
    for _ in range(rng.integers(1, 4)):
        cell, heading = tuple(rng.integers(side, size=2).tolist()), int(rng.integers(4))
        for step in range(rng.integers(3 * side, 8 * side)):
            turns = [(heading + turn) % 4 for turn in rng.permutation([0, 0, -1, 1]).tolist()]
            ways = [(way, (cell[0] + ROW_STEP[way], cell[1] + COLUMN_STEP[way])) for way in turns]
            inside = [(way, to) for way, to in ways if min(to) >= 0 and max(to) < side]
            if not inside:
                break
            way, beyond = inside[0]
            if step:
                links.setdefault(cell, set()).add(((heading + 2) % 4, way))
            else:
                ends.add((cell, way))
            cell, heading = beyond, way
        ends.add((cell, (heading + 2) % 4))
    for cell, side_of_track in sorted(ends):
        own = links.setdefault(cell, set())
        if not own:
            own.add((side_of_track, side_of_track))
        elif all(a != b and side_of_track not in (a, b) for a, b in own):
            own.add((side_of_track, min(own)[0]))
    grid = np.zeros((side, side), np.int64)
    for cell, own in links.items():
        grid[cell] = piece(*own)
    return grid


def tangle(seed):
    """Up to 12 trains at any speeds, some of which depart at speed 0, and ample time."""
    rng = np.random.default_rng(seed)
    grid = tangled_grid(rng, int(rng.integers(5, 10)))
    rail, trains, slow = Rail(grid, np.zeros((0, 2))), [], rng.random() < 0.3
    usable = np.flatnonzero(rail.places["exits"] > 0)
    for target in rng.choice(usable, rng.integers(4, 13)):
        goal = usable[rail.places["cell"][usable] == rail.places["cell"][target]]
        start = rng.choice(usable[rail.distances([goal])[0, usable] < UNREACHABLE])
        train = {
            "start": rail.coordinates(start),
            "targets": [rail.coordinates(place) for place in goal],
            "earliest_departure": int(rng.integers(20)),
        }
        if slow:
            train["max_speed"] = str(rng.choice(["1", "1/2", "2/3", "1/4"]))
            train["speed"] = str(rng.choice(["0", train["max_speed"]]))
        trains.append(train)
    data = {"format": "covey-flatland-level", "version": 1, "max_episode_steps": STEPS}
    return load_level(data | {"grid": grid.tolist(), "trains": trains})


def varied(seed, stops=True):
    """The data of a tangle with any speeds and acceleration, and with stops."""
    rng, level = np.random.default_rng([seed, 1]), tangle(seed)
    data, usable = level.to_data(), np.flatnonzero(level.rail.places["exits"] > 0)
    data["rules"]["acceleration_delta"] = str(rng.choice(["1", "1", "1/2", "1/5", "3/20"]))
    for train in data["trains"]:
        top = int(rng.integers(3, 21))
        train["max_speed"], train["speed"] = f"{top}/20", f"{rng.choice([0, 2, top, top, top])}/20"
        train["stops"] = [
            {"places": [level.rail.coordinates(place)], "earliest_departure": int(rng.integers(40))}
            for place in rng.choice(usable, rng.integers(3) * stops)
        ]
    return data
