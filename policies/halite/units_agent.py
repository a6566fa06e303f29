"""A trained UnitsModule as a Kaggle agent, in numpy. `submission` copies this file's text."""

import numpy as np

from covey.core.choices import decide_in_turn, joint_actions, unit_rows
from covey.core.jit import Array
from covey.envs.halite.choices import LAYOUT, observe_choices
from covey.envs.halite.state import Rules, State
from covey.policies.halite.agent import KaggleAgent


class UnitsAgent(KaggleAgent):
    layout = LAYOUT

    def observe(self, rules: Rules, state: State, me: int, table: Array) -> None:
        observe_choices(rules, state, np.array([0]), np.array([me]), table)

    def logits(self, rows: Array) -> Array:
        context, traits = np.split(rows[:, self.layout.header :], [self.layout.context], axis=1)
        wishes = self.mlp("trunk", context) @ self.weights["wishes.weight"].T
        first = self.linear("scorer.0", traits.reshape(len(rows), self.layout.choices, -1))
        hidden = self.mlp("scorer", np.maximum(first + wishes[:, None], 0), start=2)
        return self.linear("head", hidden)[..., 0]

    def orders(self, rules: Rules, state: State, me: int) -> Array:
        table = np.zeros((1, *self.layout.shape), np.float32)
        self.observe(rules, state, me, table)
        rows, owners, _ = unit_rows(table)
        if not len(rows):
            return np.zeros(rules.size**2, np.int64)
        logits = self.logits(rows)
        chosen, _ = decide_in_turn(rows, owners, logits, self.noise(logits.shape))
        return joint_actions(rows, owners, chosen, (1, rules.size**2))[0]
