"""A UnitsModule on `observation="plans"` as a Kaggle agent. `submission` copies this text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.halite.farmer.chase import sight_table
from covey.envs.halite.plans import PLANS, observe_plans
from covey.envs.halite.state import Rules, State
from covey.policies.halite.units_agent import UnitsAgent


class PlansAgent(UnitsAgent):
    layout = PLANS

    def __init__(self, traits: Mapping[str, float], **settings: Any) -> None:
        super().__init__(**settings)
        self.traits: Any = [traits]  # reads as an array of one record does, but quicker

    def observe(self, rules: Rules, state: State, me: int, table: Array) -> None:
        seats = np.array([0]), np.array([me])
        observe_plans(rules, sight_table(rules.size), self.traits, state, *seats, table)
