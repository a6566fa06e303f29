"""The numbers that `farmer` plays by. `benchmarks/halite_evolution.py` tunes them.

All are above 0. Distances are in moves, times in steps, and scores in about a halite each.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array


class Traits(NamedTuple):
    # The fleet. It launches while the steps left are more than these add up to.
    last_launch: float = 50.1
    launch_a_ship: float = 3.05  # more for each own ship
    launch_a_rival: float = 0.711  # fewer for each ship of the largest rival
    launch_stock: float = 0.0348  # fewer for the halite on the board a ship
    launch_behind: float = 2.68  # more for each 1,000 that its bank is behind the best
    launch: float = 18.3  # the score of a launch
    # Shipyards
    first_fleet: float = 4.7  # ships for a second shipyard
    fleet_a_yard: float = 2.92  # and for each further one
    last_yard: float = 98.6  # before the end
    spacing: float = 5.81
    site_spacing: float = 0.886  # what a site loses by each move off that, from the nearest one
    site_triangle: float = 0.358  # and from the second nearest
    site_deposit: float = 0.361  # what it gains by each deposit near it
    site_halite: float = 0.00448  # and by their halite
    site_rival: float = 1.7  # by each move from a rival's shipyard
    site_pressure: float = 3.14
    site_walk: float = 0.986
    # The farm is the cells of less depth than its radius.
    first_farm: float = 32.6
    radius: float = 4.39
    radius_a_ship: float = 0.0704
    depth_second: float = 0.242  # for each move from the second nearest shipyard
    depth_rival: float = 1.26  # for each move that a rival's shipyard is within `clearance`
    clearance: float = 6.67
    ripe: float = 393  # a farm's cell is left to grow to this
    wild_ripe: float = 0.546  # any other, to this share of a typical deposit
    theft: float = 0.539  # how much sooner a cell is mined when a rival is nearer to it
    harvest: float = 33.7  # before the end
    harvest_a_cell: float = 10.9  # sooner by this for each cell of the farm a ship
    harvest_ramp: float = 12.7
    # What tasks are worth, in halite a step
    stay: float = 1.68  # added to the way to a deposit
    haul: float = 0.222  # the share of the way home that is added too
    sticky: float = 0.187  # in favour of the cell underfoot
    fear: float = 0.569  # of mining among rivals' empty ships, far from home
    support: float = 0.332  # of own empty ships there
    farm_mining: float = 0.381
    late_mining: float = 0.412  # of wild cells, once the farm has begun
    unload: float = 0.268  # the share of its cargo that going home is worth
    unload_pressed: float = 0.835
    unload_short: float = 0.114  # more while the bank lacks a wanted ship
    unload_empty: float = 50.3  # what it is worth to be empty again
    unload_way: float = 1.9
    last_call: float = 1.43  # spare steps for the last trip
    queue: float = 0.279  # and more for each ship a shipyard
    hunt: float = 0.0632
    first_hunt: float = 107
    hunt_way: float = 7.44
    hunt_pack: float = 0.264  # for own empty ships near the prey
    hunt_home: float = 3.42  # for prey near the farm
    hunt_more: float = 0.672  # what is left of the prey's worth for each further hunter
    lead: float = 0.43  # how far ahead of prey a hunter aims, for each move between them
    post: float = 23.2  # of standing on the farm's rim
    post_pressed: float = 0.836
    post_way: float = 7.35
    intruder: float = 75.7  # of meeting an empty rival in the farm
    raid: float = 19.7
    siege: float = 0.0584  # the share of that for a shipyard that is guarded
    last_raid: float = 25.7  # of a raid in the last steps
    guard_range: float = 3.99
    guard_slack: float = 1.72
    # What a ship is worth, and how choices score
    ship: float = 1510
    ship_time: float = 68.9  # over these last steps that worth runs out
    prize_ship: float = 0.363  # the share of it that sinking a rival's brings
    pull: float = 4.65  # of a step towards the goal
    pull_worth: float = 1.43  # and more by the task's worth
    pull_guard: float = 37.8
    pull_found: float = 26.6
    pull_last: float = 0.193  # by the cargo, on the last trip
    straight: float = 2.32  # for keeping both ways to the goal open
    sunk: float = 1.95
    trade: float = 0.72  # of meeting an equal ship
    trade_home: float = 0.266  # the share of that which is waived in the farm
    cramped: float = 0.0713
    room: float = 2.54  # free cells at which a trap is a quarter as likely
    way_open: float = 0.385  # what is left of a trap while a way home is open
    catch: float = 1.06
    trap: float = 0.511
    spoil: float = 1.18  # of mining an unripe cell
    soil: float = 92  # of an empty ship's taking on cargo
    spread: float = 3.35
    obstruct: float = 9.03  # of standing on a shipyard for no reason
    storm: float = 63.1  # of entering a rival's shipyard that a raid is for


_SMALL_FARM = {"first_fleet": 13, "fleet_a_yard": 7, "radius": 3}
#: Sparring partners, which do on purpose what evolution bred out.
STYLES: dict[str, dict[str, float]] = {
    "tuned": {},
    "pack": _SMALL_FARM | {"hunt": 0.3, "hunt_way": 3, "trade": 0.4, "late_mining": 0.6},
    "raider": _SMALL_FARM | {"raid": 100, "siege": 0.7, "storm": 300, "ship": 400, "trade": 0.1},
    "thief": _SMALL_FARM | {"late_mining": 1.5, "wild_ripe": 0.2, "fear": 0.05, "trade": 0.2},
}

#: Kernels take them as a record, so that each seat of each world can have its own.
TRAITS = np.dtype([(name, "f8") for name in Traits._fields])
TUNED = np.array([Traits()], TRAITS)
# A variant's numbers differ by factors of about e to these. The game is more sensitive to some.
_NARROW = ("spacing", "radius", "ripe", "first_fleet", "clearance", "hunt_more", "guard_range")
_MIDDLING = (
    "last_launch",
    "launch_a_ship",
    "fleet_a_yard",
    "harvest",
    "depth_second",
    "first_farm",
)
SPREADS = np.array(
    [0.13 if name in _NARROW else 0.22 if name in _MIDDLING else 0.4 for name in Traits._fields]
)


def varied(traits: Array, noise: Array) -> Array:
    """Records (...) from standard normal `noise` (..., traits), around those of `traits` (n,)."""
    numbers = traits.view(np.float64).reshape(len(traits), -1) * np.exp(SPREADS * noise)
    return numbers.view(TRAITS)[..., 0]
