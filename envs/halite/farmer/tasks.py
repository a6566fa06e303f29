"""Which ship of `farmer` does what. The task that is worth most is given out first."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.halite.farmer.chase import SEEN_STEPS, WITHIN, Forecast, seen_within
from covey.envs.halite.farmer.land import Land
from covey.envs.halite.state import CONVERT, Rules, State, moves_between
from covey.envs.halite.units import FAR, FREE, MOST_UNITS, SHIP_UNIT, SIGHT, Survey, nearest_rival

# The first four are for cells that ships compete for.
MINE, HUNT, POST, RAID_YARD, UNLOAD, LAST_TRIP, GUARD_YARD, FOUND = range(8)
TASKS = 8
_RAID_TIME = 25  # the last steps, in which an empty ship has nothing better to do

TASK = np.dtype(
    [("kind", "i8"), ("goal", "i8"), ("worth", "f8"), ("offer", "f8"), ("settled", "i8")]
)


class Board(NamedTuple):
    """All that one player knows in one step. Its units are rows of `units`."""

    survey: Survey
    forecast: Forecast
    land: Land
    units: Array  # (MOST_UNITS, 2) from `list_units`
    tasks: Array  # (MOST_UNITS,) of TASK
    offers: Array  # (4, C) what the cell is worth to each of the first four tasks
    highest: Array  # (4,) none of those is more


@subroutine
def new_board(survey: Survey, forecast: Forecast, land: Land) -> Board:
    units, offers = np.empty((MOST_UNITS, 2), np.int64), np.empty((UNLOAD, len(land.ripe)))
    return Board(
        survey, forecast, land, units, np.zeros(MOST_UNITS, TASK), offers, np.empty(UNLOAD)
    )


@helper
def give_tasks(
    rules: Rules, state: State, world: int, me: int, traits: Any, board: Board, count: int
) -> None:
    tasks = board.tasks[:count]
    for unit in range(count):
        tasks[unit]["settled"] = board.units[unit, 0] != SHIP_UNIT
    _price_cells(state, world, me, traits, board)
    _call_guards(rules, state, world, me, traits, board, count)
    if board.land.standing[0]["site"] != FREE:
        site = board.land.standing[0]["site"]
        founder, _ = _nearest_free(rules, state, world, board, count, site)
        if founder != FREE:
            _settle(tasks[founder], FOUND, site)
    for unit in range(count):
        if not tasks[unit]["settled"]:
            _find_task(rules, state, world, me, traits, board, unit)
    while True:
        first = FREE
        for unit in range(count):
            if not tasks[unit]["settled"] and (
                first == FREE or tasks[unit]["worth"] > tasks[first]["worth"]
            ):
                first = unit
        if first == FREE:
            return
        task = tasks[first]
        kind, goal = task["kind"], task["goal"]
        # Offers only fall, so a ship need look again only when its turn comes.
        if kind < UNLOAD and board.offers[kind, goal] != task["offer"]:
            _find_task(rules, state, world, me, traits, board, first)
            continue
        task["settled"] = True
        if kind < UNLOAD:
            _take_offer(traits, board.forecast.sight, board.offers[kind], kind, goal)


@helper
def _settle(task: Any, kind: int, goal: int) -> None:
    task["kind"], task["goal"], task["worth"], task["settled"] = kind, goal, 0.0, True


@helper
def _take_offer(traits: Any, sight: Array, offers: Array, kind: int, cell: int) -> None:
    """Prey is worth a pack. Posts keep apart."""
    offers[cell] *= min(traits["hunt_more"], 0.95) if kind == HUNT else 0.0
    for at in range(1, seen_within(sight, 1) if kind == POST else 0):
        offers[sight[cell, at]] *= 0.3


@helper
def _price_cells(state: State, world: int, me: int, traits: Any, board: Board) -> None:
    survey, forecast, land, _, _, offers, highest = board
    own, halite, now = land.standing[0], state.halite[world], state.counts[world]["step"]
    farming = own["growing"] * (now >= traits["first_farm"])
    wild = 1 + (traits["late_mining"] - 1) * farming
    offers.fill(0.0)
    for cell in range(len(halite)):
        friends, home, inside = (
            forecast.pressure[me, cell],
            survey.home[cell, me],
            land.inside[cell],
        )
        rivals = forecast.pressure[-1, cell] - friends
        if halite[cell] > land.ripe[cell]:
            risk = traits["fear"] * rivals * min(home, 8) / (1 + traits["support"] * friends)
            worth = halite[cell] * (traits["farm_mining"] if inside > 0 else wild)
            offers[MINE, cell] = worth / (2 + 2 * risk)
        if -1 < inside <= 0.5 and home > 0:
            offers[POST, cell] = traits["post"] * (1 + traits["post_pressed"] * rivals) * farming
    for ship in state.ships[world, : state.counts[world]["ships"]]:
        cell = int(ship["cell"])
        if ship["owner"] == me:
            continue
        at_home = min(max(land.inside[cell] / 2 + 1, 0.0), 1.0)
        if ship["cargo"] > 0:
            prize = traits["hunt"] * (ship["cargo"] + traits["prize_ship"] * own["ship"])
            prize *= 1 + traits["hunt_pack"] * min(forecast.pressure[me, cell], 1.5)
            prize *= (1 + traits["hunt_home"] * at_home) * min(now / traits["first_hunt"], 1.0) ** 2
            offers[HUNT, cell] = prize * min(survey.home[cell, ship["owner"]], 5) / 10
        else:
            offers[POST, cell] += traits["intruder"] * at_home * farming
    for yard in state.yards[world, : state.counts[world]["yards"]]:
        cell = int(yard["cell"])
        if yard["owner"] != me and own["left"] <= _RAID_TIME:
            offers[RAID_YARD, cell] = traits["last_raid"]
        elif yard["owner"] != me:
            guarded = survey.nearest[cell, me] >= survey.nearest[cell, yard["owner"]]
            worth = traits["raid"] * max(10 - survey.home[cell, me], 0) / 4
            offers[RAID_YARD, cell] = worth * (min(traits["siege"], 1.0) if guarded else 1.0)
    for kind in range(UNLOAD):
        most = 0.0
        for offer in offers[kind]:
            most = offer if offer > most else most
        highest[kind] = most


@helper
def _nearest_free(
    rules: Rules, state: State, world: int, board: Board, count: int, cell: int
) -> tuple[int, int]:
    """The nearest unit without a task, or FREE, and its moves to `cell`. Of two, the lighter."""
    nearest, least = FREE, float(FAR)
    for unit in range(count):
        if not board.tasks[unit]["settled"]:
            ship = state.ships[world, board.units[unit, 1]]
            steps = moves_between(rules.size, int(ship["cell"]), cell)
            steps += ship["cargo"] / (ship["cargo"] + 100)
            if steps < least:
                nearest, least = unit, steps
    return nearest, int(least)


@helper
def _call_guards(
    rules: Rules, state: State, world: int, me: int, traits: Any, board: Board, count: int
) -> None:
    """A shipyard needs a ship that is no further from it than any rival."""
    for yard in state.yards[world, : state.counts[world]["yards"]]:
        cell = int(yard["cell"])
        raider = nearest_rival(board.survey.nearest, me, cell)
        if yard["owner"] == me and raider <= min(
            traits["guard_range"], board.land.standing[0]["left"] - 2
        ):
            guard, steps = _nearest_free(rules, state, world, board, count, cell)
            if guard != FREE and raider - traits["guard_slack"] <= steps <= raider + 1:
                _settle(board.tasks[guard], GUARD_YARD, cell)


@helper
def _find_task(
    rules: Rules, state: State, world: int, me: int, traits: Any, board: Board, unit: int
) -> None:
    survey, forecast, land, units, tasks, offers, _ = board
    own, ship, task = land.standing[0], state.ships[world, units[unit, 1]], tasks[unit]
    cell, cargo = int(ship["cell"]), float(ship["cargo"])
    home, seen = survey.home[cell, me], forecast.sight[cell]
    spare = (
        own["left"] - traits["last_call"] - traits["queue"] * own["fleet"] / max(own["yards"], 1)
    )
    kind, goal, best = UNLOAD, cell, 0.0
    if cargo > 0 and own["yards"] and home >= spare:
        task["kind"], task["goal"], task["worth"] = LAST_TRIP, cell, 0.0
        return
    if cargo > 0 and own["yards"]:
        short = own["appetite"] > 0 and own["bank"] < rules.spawn_cost
        share = traits["unload"] + traits["unload_short"] * short
        share += traits["unload_pressed"] * (
            forecast.pressure[-1, cell] - forecast.pressure[me, cell]
        )
        eager = traits["unload_empty"] * min(
            state.counts[world]["step"] / traits["first_hunt"], 1.0
        )
        best = (cargo * share + eager * own["growing"]) / (traits["unload_way"] + home)
    if cargo == 0:
        for other in (HUNT, POST, RAID_YARD):
            way = (
                traits["hunt_way"]
                if other == HUNT
                else traits["post_way"]
                if other == POST
                else 1.0
            )
            there, worth = _best_in_sight(offers[other], seen, way, best, board.highest[other])
            if worth > best:
                kind, goal, best = other, there, worth
    deposits, stay, haul = offers[MINE], traits["stay"], traits["haul"]
    homes, reach, highest = survey.home[:, me], max(spare, 2.0), board.highest[MINE]
    for at in range(len(seen)):
        there, steps = seen[at], SEEN_STEPS[at]
        way = (stay + steps + haul * homes[there]) / (1 + traits["sticky"] if at == 0 else 1)
        if deposits[there] > best * way and steps + homes[there] < reach:
            kind, goal, best = MINE, there, deposits[there] / way
        if highest <= best * (stay + steps):
            break
    task["kind"], task["goal"], task["worth"] = kind, goal, best
    task["offer"] = offers[kind, goal] if kind < UNLOAD else 0.0


@helper
def _best_in_sight(
    offers: Array, seen: Array, way: float, least: float, highest: float
) -> tuple[int, float]:
    """The cell that offers most for each step, with `way` more steps, if that is above `least`."""
    goal, at = FREE, 0
    for steps in range(SIGHT + 1):
        needed = least * (way + steps)
        if highest <= needed:
            break
        while at < min(WITHIN[steps], len(seen)):
            if offers[seen[at]] > needed:
                goal, needed, least = (
                    int(seen[at]),
                    offers[seen[at]],
                    offers[seen[at]] / (way + steps),
                )
            at += 1
    return goal, least


@helper
def aim_ahead(rules: Rules, state: State, world: int, survey: Survey, prey: int, lead: int) -> int:
    """The cell `lead` moves along the way home of the ship on `prey`, short of its shipyard."""
    owner = state.ships[world, survey.ship_at[prey]]["owner"]
    for step in range(min(lead, survey.home[prey, owner] - 1)):
        for turn in range(CONVERT - 1):
            there = rules.moves[prey, 1 + (step + turn) % (CONVERT - 1)]
            if survey.home[there, owner] < survey.home[prey, owner]:
                prey = there
                break
    return prey
