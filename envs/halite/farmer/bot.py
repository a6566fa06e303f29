"""`farmer` as a Bot, with the settings that vary it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pydantic

from covey.core.bots import Bot
from covey.core.choices import CLAIMS, SLOT, STRIDE, decide_in_turn
from covey.core.game import ACTING
from covey.core.jit import Array, kernel
from covey.core.options import Options, validate
from covey.envs.halite.farmer.plan import make_plan, new_plan, study_world
from covey.envs.halite.farmer.traits import SPREADS, STYLES, TRAITS, TUNED, Traits, varied
from covey.envs.halite.state import HOLD, SPAWN, Rules, State
from covey.envs.halite.units import MOST_UNITS

_VARIANTS = 1021  # a prime, so that any seeds spread over them
_MOST = 1e6

FarmerSettings = pydantic.create_model(  # type: ignore[call-overload]
    "FarmerSettings",
    __base__=Options,
    style=(Literal[*STYLES], "tuned"),
    variety=(float, pydantic.Field(0, ge=0, le=4)),
    **{
        name: (float, pydantic.Field(own, gt=0, le=_MOST))
        for name, own in Traits()._asdict().items()
    },
)


class Farmer(Bot):
    """With a `variety`, each seat plays each episode by other numbers, so many spreads away."""

    game: Any

    def __init__(
        self, game: Any, agents: Sequence[int], traits: Array = TUNED, variety: float = 0
    ) -> None:
        super().__init__(game, agents)
        noise = np.random.default_rng(0).standard_normal(
            (_VARIANTS if variety else 1, len(SPREADS))
        )
        self.variants = varied(traits, variety * noise)

    def with_settings(self, settings: Mapping[str, Any]) -> Bot:
        given = validate(FarmerSettings, settings, "player setting").given()
        style, variety = STYLES[given.pop("style", "tuned")], given.pop("variety", 0)
        traits = np.array([Traits(**style | given)], TRAITS)
        return Farmer(self.game, self.agents.tolist(), traits, variety)

    def act(self, memory: Any, state: State, actions: Array) -> None:
        rules, seeds = self.game.rules, (memory % np.uint64(2**32)).astype(np.int64)
        picks = seeds[:, None] // (1 + self.agents) % len(self.variants)
        give_orders(rules, self.game.sight, state, self.agents, self.variants, picks, actions)


@kernel
def give_orders(
    rules: Rules,
    sight: Array,
    state: State,
    owners: Array,
    traits: Array,
    picks: Array,
    actions: Array,
) -> None:
    """`picks` (W, owners) are the rows of `traits` that each plays by, or -1 to leave it be."""
    plan = new_plan(rules, sight, state.status.shape[1])
    table = np.empty((MOST_UNITS, CLAIMS + SPAWN), np.float32)
    same, calm = np.zeros(MOST_UNITS, np.int64), np.zeros((MOST_UNITS, SPAWN))
    for world in range(len(actions)):
        studied = False
        for seat, me in enumerate(owners):
            if picks[world, seat] < 0:
                continue
            orders = actions[world, me]
            orders.fill(HOLD)
            if state.status[world, me] != ACTING:
                continue
            if not studied:
                study_world(rules, state, world, plan)
            studied = True
            table.fill(0)
            count = make_plan(rules, state, world, me, traits[picks[world, seat]], plan, table)
            chosen, _ = decide_in_turn(table[:count], same, plan.scores[:count], calm)
            for unit in range(count):
                orders[int(table[unit, SLOT])] += chosen[unit] * int(table[unit, STRIDE])
