"""An account of each unit in each game, where a game can give one.

Its `accounts` module has `UNITS`, which names the CSV file, and a `Watch(match)` that can `look` at
each step and then give `accounts()`: for each world, further metrics and a row for each unit.
`totals(rows)` are summed for each player, and `table` shows the sums. `rules_of(game)` says in
words what its levels are played under.
"""

from collections.abc import Iterator
from typing import Any

from covey.core.game import Game
from covey.core.jit import Array
from covey.evaluation.game_parts import part_for
from covey.evaluation.matches import EpisodeRecord, Match, rematch

Rows = list[dict[str, Any]]


def watched(match: Match, watch: Any) -> Iterator[Array]:
    """`match.steps()`, at each of which `watch` looks, and at the end."""
    for joint in Match.steps(match):
        watch.look()
        yield joint
    watch.look()


def account_of(game: Game[Any], seed: int, record: EpisodeRecord) -> Rows:
    """Of a recorded episode, which is played again."""
    watch = part_for(game, "accounts").Watch(match := rematch(game, seed, record))
    for _ in watched(match, watch):
        pass
    return watch.accounts()[0][1]


class AccountedMatch(Match):
    def steps(self) -> Iterator[Array]:
        part = part_for(self.game, "accounts")
        self._watch = part and part.Watch(self)
        return watched(self, self._watch) if part else super().steps()

    def accounts(self) -> list[tuple[dict[str, float], Rows]]:
        """Once it is played. They are empty in a game that gives none."""
        return self._watch.accounts() if self._watch else [({}, []) for _ in self.seeds]
