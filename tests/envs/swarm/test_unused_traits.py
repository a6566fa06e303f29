"""A trait that can never count is refused, unless it was stored."""

import pytest

from covey.envs import make_game
from covey.envs.unused import stored_options


def table(wolf=None, sheep=None, food=None, **rule):
    groups = [
        {"name": "wolf", "count": 2, "attack_range": 1, "damage": 1, **(wolf or {})},
        {"name": "sheep", "count": 2, "dead_penalty": -1, **(sheep or {})},
        {"name": "food", "count": 2, "passive": True, "kill_reward": 1, **(food or {})},
    ]
    bite = {"when": "attack", "by": "wolf", "against": "food", "attacker": 1, **rule}
    return {"size": 10, "groups": groups, "rewards": [bite]}


@pytest.mark.parametrize(
    ("scenario", "key"),
    [
        (table(sheep={"attack_penalty": -1}), r"groups\[1\].attack_penalty"),
        (table(wolf={"kill_reward": 1}), r"groups\[0\].kill_reward"),
        (table(wolf={"dead_penalty": -1}), r"groups\[0\].dead_penalty"),
        (table(food={"step_reward": 1}), r"groups\[2\].step_reward"),
        (table(target=-1), r"rewards\[0\].target"),
    ],
)
def test_it_is_refused_from_a_user_and_dropped_from_what_was_stored(scenario, key):
    with pytest.raises(ValueError, match=f"{key} has no effect"):
        make_game("Swarm-v0", scenario=scenario)
    with stored_options():
        game = make_game("Swarm-v0", scenario=scenario)
    assert (
        game.scenario.model_dump() == make_game("Swarm-v0", scenario=table()).scenario.model_dump()
    )
