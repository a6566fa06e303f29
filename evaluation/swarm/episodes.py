"""A swarm episode as the report shows it: each army in its player's colour."""

from typing import Any

from PIL import ImageColor

from covey.core.jit import Array
from covey.envs.swarm.render import render
from covey.evaluation.report.episodes import Episode

_COLOUR_NAMES = ("red", "blue")  # teams whose names would contradict the picture
_LONGEST_NAME = 16


class SwarmEpisode(Episode):
    def picture(self, state: Any) -> Array:
        game: Any = self.game.unwrapped
        names, held = [], dict(zip(self.teams, self.names, strict=True))
        for squad in game.scenario.groups:
            name, side = squad.name, squad.team or squad.name
            if side in _COLOUR_NAMES:
                name = f"{held.get(side, 'opponent')[-_LONGEST_NAME:]} {name.removeprefix(side)}"
            names.append(name.strip())
        colours = [ImageColor.getrgb(self.colour_of(team)) for team in game.teams]
        return render(game.rules, self.game.unwrapped_state(state), 0, names, colours)

    def players(self) -> list[dict[str, Any]]:
        seats = zip(self.names, self.colours, self.teams, strict=True)
        return [
            {"name": name, "colour": colour, "team": None if team in _COLOUR_NAMES else team}
            for name, colour, team in seats
        ]


EPISODE = SwarmEpisode
