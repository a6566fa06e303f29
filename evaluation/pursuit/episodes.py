"""A Pursuit episode as the report shows it: the ranked team in its player's colour."""

from typing import Any

from covey.core.jit import Array
from covey.envs.pursuit.render import INK, render
from covey.evaluation.report.episodes import Episode


class PursuitEpisode(Episode):
    has_curves = False  # the defenders have won until they lose

    def picture(self, state: Any) -> Array:
        game: Any = self.game.unwrapped
        first, second = (self.colour_of(own) if own in self.teams else INK for own in game.teams)
        return render(game.level, self.game.unwrapped_state(state), 0, (first, second))

    def players(self) -> list[dict[str, Any]]:
        return [own | {"colour": self.colour_of(own["team"])} for own in super().players()]


EPISODE = PursuitEpisode
