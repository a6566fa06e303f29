"""Why Halite ships were lost, and where each player's halite went, from the engine's events."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from covey.envs.halite import Replay
from covey.envs.halite.events import Event, Party
from covey.envs.halite.state import Rules, State, id_text

BOXED_IN, AVOIDABLE, OWN_SHIP = "boxed in", "avoidable collision", "own ship"
RAID, CONVERSION, FORFEIT = "shipyard raid", "destroyed conversion", "forfeit"
CAUSES = {
    BOXED_IN: "Sunk by a rival, when every move and staying put were within the reach of one.",
    AVOIDABLE: "Sunk by a rival, though some move or staying put was safe.",
    OWN_SHIP: "Sunk by a ship of its own side.",
    RAID: "Lost on a shipyard, attacking it or defending it.",
    CONVERSION: "It became a shipyard that was destroyed in the same step.",
    FORFEIT: "Removed when its player crashed or ran out of time.",
}


class Loss(NamedTuple):
    step: int  # the last at which the unit was there
    player: int
    unit: str  # "ship" or "shipyard"
    id: str
    cell: int
    cargo: float
    cause: str


def losses_in(rules: Rules, states: State, row: int, events: list[Event]) -> Iterator[Loss]:
    """The losses among `events`, which are those of the step from `row` of `states`."""
    step, _, count, _ = states.counts[row].item()
    converts = {e.parties[1].id: e.parties[0] for e in events if e.kind == "conversion"}
    yards = {*states.yards["cell"][row, :count].tolist()}
    yards |= {event.cell for event in events if event.kind == "conversion"}
    for kind, cell, parties in events:
        for party in (party for party in parties if party.lost):
            unit = "ship" if party.is_ship else "shipyard"
            if kind == "forfeit":
                cause = FORFEIT
            elif kind == "raid" and party.id in converts:
                unit, party, cause = "ship", converts[party.id], CONVERSION
            elif kind == "collision" and not _met_its_match(party, parties):
                cause = OWN_SHIP
            elif cell in yards:
                cause = RAID
            else:
                cause = AVOIDABLE if _had_a_safe_move(rules, states, row, party) else BOXED_IN
            yield Loss(step, party.player, unit, party.id, cell, party.cargo, cause)


def _met_its_match(ship: Party, parties: tuple[Party, ...]) -> bool:
    """Whether a rival's ship would have sunk it even without its own side's."""
    return any(other.player != ship.player and other.cargo <= ship.cargo for other in parties)


def _had_a_safe_move(rules: Rules, states: State, row: int, party: Party) -> bool:
    """Whether a move or staying put avoids rivals' shipyards and the reach of ships as light."""
    _, ships, yards, _ = states.counts[row].item()
    fleet, yards = states.ships[row, :ships], states.yards[row, :yards]
    ship = next(ship for ship in fleet if id_text(ship["id"]) == party.id)
    rivals = fleet[fleet["owner"] != party.player]
    kept = np.array([1.0, *[1 - rules.move_cost] * 4])  # of the cargo, by move
    lightest = np.full(len(rules.moves), np.inf)
    np.minimum.at(lightest, rules.moves[rivals["cell"]], rivals["cargo"][:, None] * kept)
    lightest[yards["cell"][yards["owner"] != party.player]] = 0
    return bool((ship["cargo"] * kept < lightest[rules.moves[ship["cell"]]]).any())


def analyse(replay: Replay) -> list[dict[str, Any]]:
    """For each player: its fleet's account, each loss, and curves with a value for each step."""
    rules, states, steps = replay.game.rules, replay.states, replay.events()
    losses = [loss for row, e in enumerate(steps) for loss in losses_in(rules, states, row, e)]
    made = {kind: np.zeros((len(replay.names), len(steps) + 1)) for kind in ("spawn", "conversion")}
    for row, events in enumerate(steps, start=1):
        for event in events:
            if event.kind in made:
                made[event.kind][event.parties[0].player, row] += 1
    spent = made["spawn"] * rules.spawn_cost + made["conversion"] * rules.convert_cost

    def owned(table: str, player: int) -> list[int]:
        units = getattr(states, table)
        used = np.arange(units.shape[1]) < states.counts[table][:, None]
        return (used & (units["owner"] == player)).sum(axis=1).tolist()

    accounts = []
    for player, name in enumerate(replay.names):
        own = [loss for loss in losses if loss.player == player]
        causes = Counter(loss.cause for loss in own if loss.unit == "ship")
        ships, yards = owned("ships", player), owned("yards", player)
        accounts.append(
            {
                "name": name,
                "started": ships[0],
                "spawned": int(made["spawn"][player].sum()),
                "converted": int(made["conversion"][player].sum()) - causes[CONVERSION],
                "lost": causes.total(),
                "left": ships[-1],
                "causes": {cause: causes[cause] for cause in CAUSES},
                "shipyards_lost": len(own) - causes.total(),
                "cargo_lost": sum(loss.cargo for loss in own),
                "spent": float(spent[player].sum()),
                "losses": [loss._asdict() for loss in own],
                "curves": {
                    "bank": states.players["bank"][:, player].tolist(),
                    "ships": ships,
                    "shipyards": yards,
                    "spent": spent[player].cumsum().tolist(),
                },
            }
        )
    return accounts
