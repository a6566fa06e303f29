"""A swarm episode as the report shows it: each army in its player's colour."""

from typing import Any

import numpy as np
from PIL import ImageColor

from covey.core.jit import Array
from covey.envs.swarm.render import render
from covey.envs.swarm.state import ALIVE
from covey.evaluation.report.episodes import Episode
from covey.evaluation.report.words import listed, sentences

_COLOUR_NAMES = ("red", "blue")  # teams whose names would contradict the picture
_LONGEST_NAME = 16
_METRICS = {
    "kills": "Units that {} killed, as a mean per game. Food counts, and its own side does not.",
    "deaths": "Units that {} lost, as a mean per game.",
    "most kills": "The share of games in which {} killed more units than any rival. Wins go by "
    "team return, and not by this.",
}


class SwarmEpisode(Episode):
    def _group_names(self, longest: int = 0) -> list[str]:
        """With any team that is named for a colour under the end of its player's name."""
        game: Any = self.game.unwrapped
        names, held = [], dict(zip(self.teams, self.names, strict=True))
        for squad in game.scenario.groups:
            name, side = squad.name, squad.team or squad.name
            if side in _COLOUR_NAMES:
                name = f"{held.get(side, 'opponent')[-longest:]} {name.removeprefix(side)}"
            names.append(name.strip())
        return names

    def picture(self, state: Any) -> Array:
        game: Any = self.game.unwrapped
        names = self._group_names(_LONGEST_NAME)
        colours = [ImageColor.getrgb(self.colour_of(team)) for team in game.teams]
        return render(game.rules, self.game.unwrapped_state(state), 0, names, colours)

    def players(self) -> list[dict[str, Any]]:
        seats = zip(self.names, self.colours, self.teams, strict=True)
        return [
            {"name": name, "colour": colour, "team": None if team in _COLOUR_NAMES else team}
            for name, colour, team in seats
        ]

    def ending(self) -> str:
        game: Any = self.game.unwrapped
        names, step = self._group_names(), len(self.states) - 1
        alive = self.bare_states[-1].units["died"][0] == ALIVE
        left = np.bincount(game.rules.group_of[alive], minlength=len(names))
        groups = list(zip(names, left, game.scenario.groups, strict=True))
        why = super().ending()
        if gone := [name for name, count, _ in groups if not count]:
            why = f"The game ended at step {step:,}, when {listed(gone)} had no unit left."
        counts = (f"{name} {count:,} of {squad.size:,}" for name, count, squad in groups)
        return sentences(why, f"Units left: {', '.join(counts)}.")

    def explained(self) -> dict[str, str]:
        # A player that is scored alone has each team's figures, and any other only its own.
        sides = {"": "the player"} | {
            f"{team} ".replace("_", " "): team for team in self.game.full.teams
        }
        return {"team return": "The sum of the rewards of all the player's units in a game."} | {
            prefix + metric: meaning.format(who)
            for prefix, who in sides.items()
            for metric, meaning in _METRICS.items()
        }


EPISODE = SwarmEpisode
