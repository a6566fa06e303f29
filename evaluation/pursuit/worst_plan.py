"""The defenders' plan that is worst for an attacker who does not see them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.jit import Array
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.rules.board import exit_at, has_exits
from covey.envs.pursuit.rules.walks import Walk, trimmed
from covey.envs.pursuit.solving.attacker_oracle import seeds_on, walks_taken
from covey.envs.pursuit.solving.defender_oracle import assign, make_plan
from covey.envs.pursuit.solving.double_oracle import TOLERANCE, wins_against

_SAMPLES, _MOST_WALKS, _SECONDS = 4000, 256, 20


def against_worst_plan(
    game: PursuitEngine, number: int, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, bool]:
    """The attacker's wins on map `number`, and whether no plan stops more of a sample of walks."""
    played, first = game.level.locate(game.board.starts[number, -1])
    alone, board = PursuitEngine(played, game.options), played.board  # type: ignore[arg-type]

    def sample(count: int) -> list[Walk]:
        taken = walks_taken(game, Lineup(bots), seeds_on(game, np.full(count, number), rng))
        return [trimmed(board, own[: board.horizon + 1] - first) for own in taken]

    # A walk that ends at no exit loses by itself.
    counts = Counter(
        w for w in sample(_SAMPLES) if exit_at(board, w[-1]) >= 0 or not has_exits(board)
    )
    weights = {walk: count / _SAMPLES for walk, count in counts.most_common(_MOST_WALKS)}
    catchers, bound = assign(board, weights, _SECONDS) if weights else ({}, 0)
    exact = (
        len(weights) == len(counts) and sum(map(weights.__getitem__, catchers)) > bound - TOLERANCE
    )
    return 1 - wins_against(alone, [make_plan(alone, catchers)], sample(games))[0], exact
