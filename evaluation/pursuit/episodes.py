"""A Pursuit episode as the report shows it: the ranked team in its player's colour."""

from functools import cached_property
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

    @cached_property
    def _outcome(self) -> tuple[bool, bool]:
        """Whether the defenders won, and whether by a capture."""
        metrics = self.game.unwrapped.metrics(self.bare_states[-1])
        return bool(metrics["win_rate"][0]), bool(metrics["capture_rate"][0])

    def ending(self) -> str:
        if not self.is_over:
            return ""
        (held, caught), step = self._outcome, len(self.states) - 1
        fate = "was caught" if caught else "ran out of time" if held else "escaped"
        return f"The attacker {fate} at step {step}, so the defenders {'won' if held else 'lost'}."

    def remarks(self) -> list[list[str]]:
        if len(self.teams) > 1 or not self.is_over:
            return super().remarks()
        return [["won" if self.curves()[0, -1] else "lost"]]

    def explained(self) -> dict[str, str]:
        return {
            "win rate": "The share of games that the player's side won. The defenders win unless "
            "the attacker escapes.",
            "capture rate": "The share of games in which the attacker was caught.",
        }


EPISODE = PursuitEpisode
