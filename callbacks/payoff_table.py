"""The payoffs between a pool's members, measured as they join, and their Nash mixture."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.wrappers.opponent_sampling import Seating
from covey.evaluation.equilibrium import solve
from covey.evaluation.head_to_head import leads_of
from covey.evaluation.matches import Bounds
from covey.policies.spec import PlayerSpec

#: For each team, the weight of each member that can play it.
Mixtures = list[dict[str, float]]


class PayoffTable:
    """With two teams, rows play the first and columns the second.

    With more, a row plays each team in turn, against a column in all the others.
    """

    def __init__(self, leads: Mapping[tuple[str, str], float] | None = None) -> None:
        #: By row and column: the row's mean score less the column's.
        self.leads = dict(leads or {})
        #: Empty while a team has no member.
        self.mixtures: Mixtures = []

    def update(
        self,
        game: Game[Any],
        members: Mapping[str, PlayerSpec],
        new_seeds: Callable[[], Array],
        bounds: Bounds,
    ) -> None:
        """Play the pairs that have not met, forget those who have left, and solve the table."""
        teams, seated = len(game.teams), {n: Seating(own, game) for n, own in members.items()}
        # A Seating lists the teams that it can leave to another.
        rows, columns = ([n for n in seated if left in seated[n].teams] for left in (1, 0))
        if teams > 2:
            rows = columns = [name for name in seated if len(seated[name].teams) == teams]
        pairs = list(itertools.product(rows, columns))
        self.leads = {pair: self.leads[pair] for pair in pairs if pair in self.leads}
        for pair in (pair for pair in pairs if pair not in self.leads):
            seeds, players = new_seeds(), [seated[name].lineup.bots for name in pair]
            own = np.arange(len(seeds)) % (teams if teams > 2 else 1)
            seatings = (np.arange(teams) != own[:, None]).astype(np.int64)
            found = leads_of(game, players, seatings, own, seeds, bounds)
            self.leads[pair] = float(found.leads.mean())
        self.mixtures = []
        if pairs:
            table = np.reshape([self.leads[pair] for pair in pairs], (len(rows), len(columns)))
            first, second, _ = solve((table - table.T) / 2 if teams > 2 else table)
            sides = [(rows, first)] * teams if teams > 2 else [(rows, first), (columns, second)]
            self.mixtures = [dict(zip(n, own.tolist(), strict=True)) for n, own in sides]

    def weight_of(self, name: str) -> float:
        """Its mean over the teams."""
        return sum(own.get(name, 0) for own in self.mixtures) / max(len(self.mixtures), 1)

    def learner_teams(self) -> dict[str, list[float]]:
        """Against each member, how likely the learner is to take each of two teams."""
        if len(self.mixtures) != 2:
            return {}
        names = self.mixtures[0] | self.mixtures[1]
        return {name: [own.get(name, 0) for own in self.mixtures[::-1]] for name in names}
