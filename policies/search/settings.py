"""How a search is run."""

from typing import Literal

from pydantic import Field

from covey.core.options import Options, validate

MAX_SIMULATIONS = 1_000_000
SIMULATIONS_BESIDE_A_CLOCK = 20_000
MAX_LEAVES = MAX_THREADS = 256
#: The further settings of a player, which shape the model that it searches in.
MODEL_SETTINGS = ("gamma", "opponent")
_SIMULATIONS_A_LEAF, _MOST_LEAVES = 50, 32


class SearchSettings(Options):
    simulations: int = Field(32, ge=1, le=MAX_SIMULATIONS)
    #: A limit on each call's wall time, for all its roots together.
    seconds: float | None = Field(None, gt=0)
    root: Literal["puct", "gumbel"] = "puct"
    c_init: float = Field(1.25, ge=0)
    c_base: float = Field(19652, gt=0)
    #: Below 1, the search trusts the network's ranking more.
    prior_temperature: float = Field(1.0, gt=0)
    #: Rescale values to the range seen in the tree. Off suits returns that lie within [-1, 1].
    normalize_values: bool = True
    gumbel_candidates: int = Field(16, ge=1)
    c_visit: float = Field(50, ge=0)
    c_scale: float = Field(0.1, gt=0)
    dirichlet_alpha: float = Field(0.3, gt=0)
    noise_fraction: float = Field(0.25, ge=0, le=1)
    reuse_subtree: bool = False
    #: In place of the game's. Giving it says that the game has no chance, and hides nothing.
    win_reward: float | None = Field(None, gt=0)
    #: New leaves of one tree that share a call of the model. None goes by `simulations`.
    leaves: int | None = Field(None, ge=1, le=MAX_LEAVES)
    threads: int = Field(1, ge=1, le=MAX_THREADS)

    @property
    def leaves_at_once(self) -> int:
        """It never depends on the other trees, so a world's result does not either."""
        return self.leaves or max(min(self.simulations // _SIMULATIONS_A_LEAF, _MOST_LEAVES), 1)

    def changed(self, **changes: object) -> "SearchSettings":
        """Checked. A budget in seconds alone is not cut short by the old count of simulations."""
        if changes.get("seconds") is not None:
            changes.setdefault("simulations", max(self.simulations, SIMULATIONS_BESIDE_A_CLOCK))
        return validate(SearchSettings, dict(self) | changes, "search setting")
