"""New levels: a network of cities, lines through it, and times for the trains."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import below
from covey.envs.flatland.levels import cities as track
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.rail import DIAMOND_CROSSING, UNREACHABLE, Rail
from covey.envs.flatland.routes import next_place
from covey.envs.flatland.timetable import MAX_STEPS, NEVER, SERVICE, STOP_PLACE, Rules, Timetable

_ATTEMPTS = 200
_CITY_PADDING = 2

# flatland-rl's allowances, as multiples of a train's shortest running time and of the mean one.
_TRAVEL_ALLOWANCE, _EPISODE_ALLOWANCE, _MEAN_ALLOWANCE = 1.3, 1.5, 0.2
_END_BUFFER = 0.05  # of the episode, in which no train is due


class Network(NamedTuple):
    """A rail with C cities and S platforms. Trains start on even ones and end on odd ones."""

    rail: Rail
    platforms: Array  # (S, 2) places
    first_platform: Array  # (C + 1,)
    distances: Array  # (S, P)


def longest_horizon(rail_shape: tuple[int, ...], trains: int, cities: int = 2) -> int:
    return min(24 * (sum(rail_shape) + trains // cities), MAX_STEPS)


class Generator:
    def __init__(self, options: FlatlandOptions, rules: Rules) -> None:
        self.options, self.rules = options, rules
        self.shape = options.y_dim, options.x_dim
        self.radius = options.max_rail_pairs_in_city + _CITY_PADDING
        side = 2 * (self.radius + 1)
        self.room = [max((length - 2) // side, 0) for length in self.shape]
        if options.n_cities > math.prod(self.room):
            raise ValueError(
                f"n_cities={options.n_cities} is too many for a {options.x_dim}x{options.y_dim} "
                f"map, which has room for {math.prod(self.room)} of {side}x{side} cells; lower it "
                "or max_rail_pairs_in_city, or raise x_dim and y_dim"
            )
        if options.line_length > options.n_cities:
            raise ValueError(f"line_length={options.line_length} needs as many cities; add some")
        self.speeds = [Fraction(speed) for speed in options.speed_ratios]
        rules.unit(self.speeds)  # refuses now what some reset would
        self.shares = np.array(list(options.speed_ratios.values()))
        self.shares /= self.shares.sum()

    def network(self, rng: np.random.Generator) -> Network:
        """One in which every city can be reached from every other."""
        for attempt in range(_ATTEMPTS):
            cities = self._cities(rng, self.options.grid_mode or attempt >= _ATTEMPTS // 2)
            links = np.zeros(self.shape, np.int64)
            if len(cities) < self.options.line_length:
                continue
            if not track.lay_track(links, cities, self.radius):
                continue
            grid = track.TRACK_BITS[links]
            crossings = np.argwhere(grid == DIAMOND_CROSSING)
            rail = Rail(grid, crossings[rng.random(len(crossings)) < self.options.p_level_free])
            platforms = track.platforms(cities, rail.index)
            first = np.concatenate([[0], np.cumsum(cities["tracks"])])
            distances = rail.distances(platforms.tolist())
            if distances[1::2][:, platforms[::2]].min(axis=2).max() < UNREACHABLE:
                return Network(rail, platforms, first, distances)
        raise ValueError("these cities cannot be joined up; use fewer, or raise x_dim and y_dim")

    def _cities(self, rng: np.random.Generator, evenly: bool) -> Array:
        options = self.options
        if evenly:
            centres = self._even_centres()
        else:
            centres = track.scatter_cities(_stream(rng), *self.shape, self.radius, options.n_cities)
        cities = np.zeros(len(centres), track.CITY)
        cities["row"], cities["column"] = centres.T
        cities["tracks"] = 2 * rng.integers(1, options.max_rail_pairs_in_city + 1, len(cities))
        most_gates = np.minimum(cities["tracks"], options.max_rails_between_cities)
        cities["gates"] = rng.integers(1, most_gates + 1)
        if evenly:
            cities["facing"] = rng.integers(4, size=len(cities))
        elif len(cities) > 1:
            track.face_neighbours(cities)
        return cities

    def _even_centres(self) -> Array:
        count, (height, width), edge = self.options.n_cities, self.shape, self.radius + 2
        rows = min(math.ceil(math.sqrt(count * height / width)), self.room[0])
        rows = max(rows, math.ceil(count / self.room[1]))
        along = np.linspace(edge, width - edge, math.ceil(count / rows), dtype=np.int64)
        down = np.linspace(edge, height - edge, rows, dtype=np.int64)
        return np.array([(row, column) for column in along for row in down][:count])

    def timetable(self, network: Network, rng: np.random.Generator) -> Timetable:
        options, rail = self.options, network.rail
        count, calls = options.n_agents, options.line_length
        visited, places = np.empty((2, count, calls), np.int64)
        if not _draw_lines(_stream(rng), rail.moves, *network[1:], visited, places):
            raise ValueError("no line runs through that many cities; lower line_length")
        targets, goal = np.unique(visited[:, -1], return_inverse=True)
        services = np.zeros(count, SERVICE)
        services["start"], services["goal"] = places[:, 0], goal
        kinds = rng.choice(len(self.speeds), count, p=self.shares)
        unit = self.rules.unit([self.speeds[kind] for kind in set(kinds.tolist())])
        whole = np.array([int(speed * unit) for speed in self.speeds])
        services["speed"] = services["max_speed"] = whole[kinds]

        cells = network.distances[visited[:, 1:], places[:, :-1]] + 1
        running = np.cumsum(cells, axis=1) * unit / services["max_speed"][:, None]
        limit = longest_horizon(self.shape, count, len(network.first_platform) - 1)
        horizon = _draw_times(services, running[:, -1], limit, options.max_episode_steps, rng)

        # A stop is served on its platform in either heading.
        stops = np.zeros((count, calls - 2, 2), STOP_PLACE)
        stops["place"] = network.platforms[visited[:, 1:-1]]
        stops["stop"] = np.arange(calls - 2)[:, None]
        so_far, to_go = running[:, :-1, None], (running[:, -1:] - running[:, :-1])[..., None]
        stops["earliest_departure"] = services["earliest_departure"][:, None, None] + so_far
        stops["latest_arrival"] = services["latest_arrival"][:, None, None] - to_go
        services["first_stop"] = np.arange(count) * 2 * (calls - 2)
        services["end_stop"] = services["first_stop"] + 2 * (calls - 2)
        goals = np.sort(network.platforms[targets]).tolist()
        return Timetable(rail, services, stops.ravel(), goals, horizon, unit, self.rules)


def retimed(old: Timetable, rng: np.random.Generator) -> Timetable:
    """The same trains, each with its whole schedule moved to a new time within the episode."""
    services, stops = old.services.copy(), old.stops.copy()
    window = services["latest_arrival"].astype(np.int64) - services["earliest_departure"]
    last = old.horizon - int(old.horizon * _END_BUFFER)
    shift = rng.integers(np.clip(last - window, 1, last)) - services["earliest_departure"]
    stop_rows = services["end_stop"] - services["first_stop"]
    for field in ("earliest_departure", "latest_arrival"):
        services[field] = np.clip(services[field] + shift, -NEVER, NEVER)
        stops[field] = np.clip(stops[field] + np.repeat(shift, stop_rows), -NEVER, NEVER)
    return Timetable(old.rail, services, stops, old.goals, old.horizon, old.unit, old.rules)


def _stream(rng: np.random.Generator) -> Array:
    return rng.integers(2**64, size=1, dtype=np.uint64)


def _draw_times(
    services: Array, running: Array, limit: int, horizon: int | None, rng: np.random.Generator
) -> int:
    """Give each train a window somewhat longer than its `running` time. Return the horizon."""
    margin = _MEAN_ALLOWANCE * running.mean()
    horizon = horizon or min(int(math.ceil(running.max() * _EPISODE_ALLOWANCE) + margin), limit)
    window = np.ceil(np.minimum(running * _TRAVEL_ALLOWANCE + margin, MAX_STEPS)).astype(np.int64)
    last = horizon - int(horizon * _END_BUFFER)
    services["earliest_departure"] = rng.integers(np.maximum(last - window, 1))
    services["latest_arrival"] = services["earliest_departure"] + window
    return horizon


@kernel
def _draw_lines(
    rng: Array,
    moves: Array,
    platforms: Array,
    first_platform: Array,
    distances: Array,
    visited: Array,
    places: Array,
) -> bool:
    """Fill in each train's platforms (N, calls), and the places in which it comes to them.

    Trains come in pairs that call at the same cities in opposite orders.
    """
    calls, order = visited.shape[1], np.arange(len(first_platform) - 1)
    for train in range(len(visited)):
        reached, attempt = False, 0
        while not reached:
            if attempt == _ATTEMPTS:
                return False
            turns_back = train % 2 == 1 and attempt < _ATTEMPTS // 2
            for call in range(0 if turns_back else calls):
                other = call + below(rng, 0, len(order) - call)
                order[call], order[other] = order[other], order[call]
            for call in range(calls):
                city = order[calls - 1 - call if turns_back else call]
                pairs = (first_platform[city + 1] - first_platform[city]) // 2
                is_last = 1 if call == calls - 1 else 0
                visited[train, call] = first_platform[city] + 2 * below(rng, 0, pairs) + is_last
            places[train, 0] = platforms[visited[train, 0], below(rng, 0, 2)]
            reached, attempt = _follow(moves, distances, visited[train], places[train]), attempt + 1
    return True


@helper
def _follow(moves: Array, distances: Array, visited: Array, places: Array) -> bool:
    for call in range(1, len(visited)):
        place = places[call - 1]
        if distances[visited[call], place] == UNREACHABLE:
            return False
        while distances[visited[call], place] > 0:
            place = next_place(moves, distances, visited[call], place)
        places[call] = place
    return True
