"""The rules of Halite IV, in the order in which Kaggle applies them.

Amounts are doubles, added in Kaggle's order, so that they agree to the last bit even when
`move_cost` makes cargo fractional. During a step, ships are worked on in `fleet`, which has room
for newly spawned ones; the survivors then go back into the State.
"""

import numpy as np

from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array, inline, kernel
from covey.envs.halite import events
from covey.envs.halite.events import note
from covey.envs.halite.rewards import RANK, appraise, pay
from covey.envs.halite.state import (
    CONVERT,
    HOLD,
    IDS_A_STEP,
    NO_FAULT,
    SHIP,
    SPAWN,
    Rules,
    State,
    ships_in,
    yards_in,
)

STILL, MOVED, GONE = range(3)  # a ship's `fate`
NOBODY = -1  # in a table by cell, or as the owner of a destroyed shipyard
LIGHTEST, YARD_OWNER, CROWD, OBEYED = range(4)  # tables by cell, which each world leaves clean
_SPLITTER = 2.0**27 + 1  # cuts a double into halves whose products with 1000 are exact


@kernel
def step(
    rules: Rules, state: State, actions: Array, reward: int, rewards: Array, logs: Array
) -> None:
    """`actions` (W, P, C), `rewards` (W, P) of the kind `reward`, `logs` from `new_logs`."""
    cells = state.halite.shape[1]
    fleet = np.zeros(2 * cells, SHIP)
    tables, spared = np.zeros((4, cells), np.int64), np.empty(cells)
    lightest, yard_owner, crowd = tables[LIGHTEST], tables[YARD_OWNER], tables[CROWD]
    lightest.fill(NOBODY)
    yard_owner.fill(NOBODY)
    was_acting = np.empty(state.status.shape[1], np.bool_)
    for world in range(len(actions)):
        status, players, log = state.status[world], state.players[world], logs[world]
        running = False
        for player in range(len(status)):
            was_acting[player] = status[player] == ACTING
            running |= was_acting[player]
        if not running:
            continue
        if reward != RANK:
            appraise(rules, state, world, reward, -1.0, rewards)
        state.counts[world]["step"] += 1

        launched = obey_orders(rules, state, world, actions[world], fleet, tables, log)
        ships, yards, halite = fleet[:launched], yards_in(state, world), state.halite[world]
        resolve_collisions(ships, lightest, crowd, log)
        raid_or_deposit(ships, yards, players, lightest, log)
        mine_and_regrow(rules, ships, halite, yard_owner, spared)
        for ship in ships:
            lightest[ship["cell"]] = NOBODY
        for yard in yards:
            yard_owner[yard["cell"]] = NOBODY
        keep_survivors(state, world, ships, log)
        settle_players(rules, state, world)

        if reward != RANK:
            appraise(rules, state, world, reward, 1.0, rewards)
        pay(players, was_acting, status, reward, rewards[world])


@kernel
def obey_orders(
    rules: Rules, state: State, world: int, actions: Array, fleet: Array, tables: Array, log: Array
) -> int:
    """Spawn, convert and move, one player after another. Returns the ships now in `fleet`.

    New units are numbered in that order, across players.
    """
    counts, ships, yards = state.counts[world], ships_in(state, world), state.yards[world]
    yard_owner, obeyed, halite = tables[YARD_OWNER], tables[OBEYED], state.halite[world]
    moves, old_yards, last_id = rules.moves, counts["yards"], counts["step"] * IDS_A_STEP
    for number in range(old_yards):
        yard_owner[yards[number]["cell"]] = yards[number]["owner"]
    launched = taken = 0
    for owner in range(len(actions)):
        player, orders, first = state.players[world, owner], actions[owner], launched
        while taken < len(ships) and ships[taken]["owner"] == owner:
            fleet[launched], launched, taken = ships[taken], launched + 1, taken + 1
        heard, last = player["fault"] == NO_FAULT, launched

        for number in range(old_yards if heard else 0):
            yard = yards[number]
            wanted = yard["owner"] == owner and orders[yard["cell"]] >= SPAWN
            if wanted and player["bank"] >= rules.spawn_cost:
                player["bank"] -= rules.spawn_cost
                ship, launched, last_id = fleet[launched], launched + 1, last_id + 1
                ship["cargo"], ship["id"], ship["fate"] = 0.0, last_id, STILL
                ship["cell"], ship["owner"] = yard["cell"], owner
                obeyed[yard["cell"]] = SPAWN
                note(log, events.SPAWNED, ship, True, 0.0, False)
                note(log, events.SPAWNED, yard, False, 0.0, False)

        change = 0.0  # banked after the last conversion, so that it cannot pay for another
        for number in range(first, last if heard else first):
            ship = fleet[number]
            cell, cargo = ship["cell"], ship["cargo"]
            order = orders[cell] - SPAWN * (orders[cell] >= SPAWN)
            if order != CONVERT:
                ship["cell"], ship["fate"] = moves[cell, order], MOVED if order else STILL
                ship["cargo"] = cargo * (1 - rules.move_cost if order else 1.0)
                obeyed[cell] += order
            elif yard_owner[cell] == NOBODY and cargo + player["bank"] >= rules.convert_cost:
                change += max(cargo - rules.convert_cost, 0.0)
                player["bank"] += min(cargo - rules.convert_cost, 0.0)
                yard, last_id = yards[counts["yards"]], last_id + 1
                yard["id"], yard["cell"], yard["owner"] = last_id, cell, owner
                counts["yards"] += 1
                ship["fate"], yard_owner[cell], halite[cell] = GONE, owner, 0.0
                obeyed[cell] = CONVERT
                note(log, events.CONVERTED, ship, True, cargo, False)
                note(log, events.CONVERTED, yard, False, 0.0, False)
        player["bank"] += change

        ignored = state.ignored[world, owner]
        for cell in range(len(orders)):
            ignored[cell], obeyed[cell] = orders[cell] != obeyed[cell], HOLD
    return launched


@kernel
def resolve_collisions(ships: Array, lightest: Array, crowd: Array, log: Array) -> None:
    """The lightest ship on a cell takes the others' cargo. If two are lightest, all sink.

    Leaves each cell's surviving ship in `lightest`. `crowd` is all zeros before and after.
    """
    collided = False
    for number, ship in enumerate(ships):
        if ship["fate"] != GONE:
            cell = ship["cell"]
            crowd[cell] += 1
            collided |= crowd[cell] > 1
            if crowd[cell] == 1 or ship["cargo"] < ships[lightest[cell]]["cargo"]:
                lightest[cell] = number
    for ship in ships:
        cell = ship["cell"]
        if collided and crowd[cell] > 1:
            lightest[cell] = _fight(ships, lightest[cell], log)
        crowd[cell] = 0


@kernel
def _fight(ships: Array, lightest: int, log: Array) -> int:
    cell, least = ships[lightest]["cell"], ships[lightest]["cargo"]
    equals = 0
    for ship in ships:
        equals += ship["cell"] == cell and ship["fate"] != GONE and ship["cargo"] == least
    winner, haul = lightest if equals == 1 else NOBODY, least
    for number, ship in enumerate(ships):
        if ship["cell"] == cell and ship["fate"] != GONE:
            note(log, events.COLLIDED, ship, True, ship["cargo"], number != winner)
            if number != winner:
                ship["fate"] = GONE
                haul += ship["cargo"]
    ships[lightest]["cargo"] = haul
    return winner


@kernel
def raid_or_deposit(ships: Array, yards: Array, players: Array, ship_at: Array, log: Array) -> None:
    """A ship on a rival's shipyard goes down with it, and one on its own unloads."""
    for yard in yards:
        if ship_at[yard["cell"]] == NOBODY:
            continue
        ship = ships[ship_at[yard["cell"]]]
        raid = ship["owner"] != yard["owner"]
        if raid or ship["cargo"] > 0:
            kind = events.RAIDED if raid else events.DEPOSITED
            note(log, kind, ship, True, ship["cargo"], raid)
            note(log, kind, yard, False, 0.0, raid)
        if raid:
            ship["fate"], yard["owner"] = GONE, NOBODY
        else:
            players[yard["owner"]]["bank"] += ship["cargo"]
            ship["cargo"] = 0.0


@kernel
def mine_and_regrow(
    rules: Rules, ships: Array, halite: Array, yard_owner: Array, spared: Array
) -> None:
    """Ships that did not move mine, even after a failed conversion. Cells without a ship grow."""
    for ship in ships:
        cell = ship["cell"]
        mines = ship["fate"] == STILL and yard_owner[cell] == NOBODY
        mined = np.floor(halite[cell] * rules.collect_rate) if mines else 0.0
        ship["cargo"] += mined
        halite[cell] -= mined
        spared[cell] = halite[cell]
    # Growing every cell and putting some back lets the compiler do several at a time.
    growth, most = 1 + rules.regen_rate, rules.max_cell_halite
    for cell in range(len(halite)):
        grown = round_to_thousandths(halite[cell] * growth)
        halite[cell] = grown if grown < most else most
    for ship in ships:
        if ship["fate"] != GONE:
            halite[ship["cell"]] = spared[ship["cell"]]


@inline
def round_to_thousandths(value: float) -> float:
    """Python's `round(value, 3)`, which goes by the exact value and not by `value * 1000`.

    The two differ only when that product is rounded onto a half. Its error then breaks the tie.
    """
    scaled = value * 1000
    high = value * _SPLITTER
    high -= high - value
    error = (high * 1000 - scaled) + (value - high) * 1000
    nearest = np.rint(scaled)
    false_tie = (abs(scaled - nearest) == 0.5) & (error != 0)
    return (scaled + (0.5 if error > 0 else -0.5) if false_tie else nearest) / 1000


@kernel
def keep_survivors(state: State, world: int, fleet: Array, log: Array) -> None:
    """A player that forfeits has its units removed only now, after they met the others'."""
    counts, players = state.counts[world], state.players[world]
    ships, yards = state.ships[world], state.yards[world]
    kept = 0
    for ship in fleet:
        if ship["fate"] != GONE and players[ship["owner"]]["fault"] != NO_FAULT:
            note(log, events.FORFEITED, ship, True, ship["cargo"], True)
        elif ship["fate"] != GONE:
            ship["fate"] = STILL
            ships[kept], kept = ship, kept + 1
    for ship in ships[kept : counts["ships"]]:
        ship["cargo"], ship["id"], ship["cell"], ship["owner"] = 0.0, 0, 0, 0
    counts["ships"], kept = kept, 0
    for yard in yards[: counts["yards"]]:
        if yard["owner"] != NOBODY and players[yard["owner"]]["fault"] != NO_FAULT:
            note(log, events.FORFEITED, yard, False, 0.0, True)
        elif yard["owner"] != NOBODY:
            yards[kept], kept = yard, kept + 1
    for yard in yards[kept : counts["yards"]]:
        yard["id"], yard["cell"], yard["owner"] = 0, 0, 0
    counts["yards"] = kept


@kernel
def settle_players(rules: Rules, state: State, world: int) -> None:
    """Eliminate, score, and end the game. An eliminated player's shipyards stay on the board."""
    status, players, now = state.status[world], state.players[world], state.counts[world]["step"]
    can_mine = 0  # a bit for each player
    for ship in ships_in(state, world):
        can_mine |= 1 << ship["owner"]
    for yard in yards_in(state, world):
        if players[yard["owner"]]["bank"] >= rules.spawn_cost:
            can_mine |= 1 << yard["owner"]
    left = 0
    for owner, player in enumerate(players):
        if player["fault"] != NO_FAULT:
            # Kaggle gives no reward at all, which ranks below the earliest elimination.
            status[owner], player["bank"] = TERMINATED, 0.0
            player["score"] = -rules.episode_steps - 1
        elif status[owner] == ACTING and not can_mine >> owner & 1:
            status[owner], player["score"] = TERMINATED, now - rules.episode_steps - 1
        left += status[owner] == ACTING
    # As on Kaggle, the last player standing keeps its score from the step before.
    walkover = left == 1 and len(players) > 1
    for owner, player in enumerate(players):
        if status[owner] == ACTING and not walkover:
            player["score"] = player["bank"]
        if walkover or now >= rules.episode_steps - 1:
            status[owner] = TERMINATED
