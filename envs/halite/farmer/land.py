"""What `farmer` makes of the board: its farm, how ripe each cell must be, and its next shipyard."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.halite.farmer.chase import Forecast, seen_within
from covey.envs.halite.offers import LEAST_SPACING
from covey.envs.halite.state import Rules, State
from covey.envs.halite.units import FAR, FREE, Survey, nearest_rival, steps_left

_SITE_RANGE = 3  # deposits this near count towards a site
_LONE_YARD = 9  # a second shipyard that is further off counts as this far

#: One player's figures in one step.
STANDING = np.dtype(
    [(name, "i8") for name in ("fleet", "yards", "left", "site", "farm_cells")]
    + [(name, "f8") for name in ("bank", "typical", "appetite", "growing", "ship")]
)


class Land(NamedTuple):
    """Of one player."""

    standing: Array  # (1,) of STANDING
    second: Array  # (C,) moves to its second nearest shipyard
    rival_home: Array  # (C,) moves to the nearest of a rival
    inside: Array  # (C,) how far inside the farm's rim; below 0 outside
    ripe: Array  # (C,) the cell is left to grow while it has less
    lines: Array  # (2, size) scratch


@subroutine
def new_land(size: int) -> Land:
    cells = size * size
    return Land(
        np.zeros(1, STANDING),
        np.empty(cells, np.int32),
        np.empty(cells, np.int32),
        np.empty(cells),
        np.empty(cells),
        np.empty((2, cells), np.int32),
    )


@helper
def take_stock(rules: Rules, state: State, world: int, me: int, traits: Any, own: Any) -> None:
    """Fill the STANDING `own`. Its `appetite` is above 0 while it wants more ships."""
    total, deposits = 0.0, 0
    for amount in state.halite[world]:
        total, deposits = total + amount, deposits + int(amount > 0)
    everyone, fleet, largest, richest = int(state.counts[world]["ships"]), 0, 0, 0.0
    for player in range(state.status.shape[1]):
        ships = 0
        for number in range(everyone):
            ships += int(state.ships[world, number]["owner"] == player)
        if player == me:
            fleet = ships
        else:
            largest = max(largest, ships)
            richest = max(richest, state.players[world, player]["bank"])
    own["fleet"], own["yards"], own["left"] = fleet, 0, steps_left(rules, state, world)
    for number in range(state.counts[world]["yards"]):
        own["yards"] += state.yards[world, number]["owner"] == me
    own["bank"], own["typical"] = state.players[world, me]["bank"], total / max(deposits, 1)
    own["ship"] = traits["ship"] * min(own["left"] / traits["ship_time"], 1.0)
    needed = traits["launch_a_ship"] * fleet - traits["launch_a_rival"] * largest
    needed -= traits["launch_stock"] * min(total / (everyone + 1), 1000.0)
    needed += traits["launch_behind"] * max(richest - own["bank"], 0.0) / 1000
    # In a short game it still builds a fleet, in the first half.
    own["appetite"] = own["left"] - min(
        traits["last_launch"] + max(needed, -traits["last_launch"] / 2),
        rules.episode_steps * (0.5 + fleet / 100),
    )


@helper
def mark_farm(
    rules: Rules, state: State, world: int, survey: Survey, me: int, traits: Any, land: Land
) -> None:
    own, halite = land.standing[0], state.halite[world]
    _find_second_yards(rules.size, state, world, me, land)
    radius, farm_cells = traits["radius"] + traits["radius_a_ship"] * own["fleet"], 0
    for cell in range(len(halite)):
        land.rival_home[cell] = nearest_rival(survey.home, me, cell)
        depth = survey.home[cell, me] + traits["depth_second"] * min(land.second[cell], _LONE_YARD)
        depth += traits["depth_rival"] * max(traits["clearance"] - land.rival_home[cell], 0.0)
        land.inside[cell] = radius - depth
        farm_cells += int(depth < radius and halite[cell] > 0)
    harvest = traits["harvest"] + traits["harvest_a_cell"] * farm_cells / max(own["fleet"], 1)
    growing = min(max((own["left"] - harvest) / traits["harvest_ramp"] + 1, 0.0), 1.0)
    own["farm_cells"], own["growing"] = farm_cells, growing * (rules.regen_rate > 0)
    ripe = min(traits["ripe"] / 500, 0.95) * rules.max_cell_halite * own["growing"]
    ripe *= state.counts[world]["step"] >= traits["first_farm"]
    wild = traits["wild_ripe"] * own["typical"] * own["growing"]
    for cell in range(len(halite)):
        land.ripe[cell] = wild
        if land.inside[cell] > 0 and halite[cell] > 0:
            exposed = nearest_rival(survey.nearest, me, cell) < survey.nearest[cell, me]
            land.ripe[cell] = max(ripe / (1 + traits["theft"] * exposed), wild)


@helper
def _find_second_yards(size: int, state: State, world: int, me: int, land: Land) -> None:
    first, across = land.lines[0], land.lines[1]
    first.fill(FAR)
    land.second.fill(FAR)
    for number in range(state.counts[world]["yards"]):
        if state.yards[world, number]["owner"] != me:
            continue
        row, column = divmod(int(state.yards[world, number]["cell"]), size)
        for x in range(size):
            across[x] = min(abs(x - column), size - abs(x - column))
        for y in range(size):
            down = min(abs(y - row), size - abs(y - row))
            nearest, second = first[y * size :], land.second[y * size :]
            for x in range(size):
                steps = np.int32(down + across[x])
                second[x], nearest[x] = (
                    min(second[x], max(nearest[x], steps)),
                    min(nearest[x], steps),
                )


@helper
def choose_site(
    state: State, world: int, survey: Survey, forecast: Forecast, me: int, traits: Any, land: Land
) -> int:
    """Where the next shipyard is to stand, or FREE if the fleet needs none."""
    own, halite, site, best = land.standing[0], state.halite[world], FREE, -np.inf
    enough = traits["first_fleet"] + traits["fleet_a_yard"] * (own["yards"] - 1)
    if own["yards"] == 0 or own["fleet"] < enough or own["left"] < traits["last_yard"]:
        return FREE
    for cell in range(len(halite)):
        home = survey.home[cell, me]
        if not LEAST_SPACING <= home <= traits["spacing"] + 3 or land.rival_home[cell] < 3:
            continue
        score = traits["site_rival"] * min(land.rival_home[cell], 7)
        score -= traits["site_spacing"] * abs(home - traits["spacing"])
        score -= traits["site_triangle"] * abs(land.second[cell] - traits["spacing"])
        score -= traits["site_pressure"] * (
            forecast.pressure[-1, cell] - forecast.pressure[me, cell]
        )
        score -= traits["site_walk"] * survey.nearest[cell, me]
        for at in range(1, seen_within(forecast.sight, _SITE_RANGE)):
            amount = halite[forecast.sight[cell, at]]
            score += traits["site_deposit"] * (amount > 0) + traits["site_halite"] * amount
        if score > best:
            site, best = cell, score
    return site
