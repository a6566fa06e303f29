"""What a learner is paid. Kaggle's own reward is a player's `score` in the State."""

from covey.core.game import ACTING
from covey.core.jit import Array, kernel
from covey.envs.halite.state import Rules, State, ships_in, yards_in

KINDS = ("bank", "net_worth", "rank")
BANK, NET_WORTH, RANK = range(len(KINDS))


@kernel
def appraise(rules: Rules, state: State, world: int, kind: int, sign: float, out: Array) -> None:
    """Add `sign` times each player's bank or net worth to `out` (W, P).

    Net worth is the bank, the cargo, and the units' cost times the share of the game that is left.
    Once a player has finished only its bank counts, so both kinds rank whole episodes alike.
    """
    status = state.status[world]
    for owner, player in enumerate(state.players[world]):
        out[world, owner] += sign * player["bank"]
    if kind != NET_WORTH:
        return
    left = 1 - state.counts[world]["step"] / rules.episode_steps
    for ship in ships_in(state, world):
        if status[ship["owner"]] == ACTING:
            out[world, ship["owner"]] += sign * (ship["cargo"] + left * rules.spawn_cost)
    for yard in yards_in(state, world):
        if status[yard["owner"]] == ACTING:
            out[world, yard["owner"]] += sign * left * rules.convert_cost


@kernel
def pay(players: Array, was_acting: Array, status: Array, kind: int, rewards: Array) -> None:
    """Rank is paid as a player finishes. Those who play on are then ahead of it."""
    for owner, player in enumerate(players):
        if not was_acting[owner]:
            rewards[owner] = 0.0
        elif kind == RANK and status[owner] != ACTING:
            wins = -0.5  # it ties with itself
            for rival in players:
                wins += (player["score"] > rival["score"]) + 0.5 * (
                    player["score"] == rival["score"]
                )
            rewards[owner] = wins / (len(players) - 1)
