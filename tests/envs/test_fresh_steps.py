"""What a step returns is the user's own, whatever the adapter keeps from step to step."""

import copy

import numpy as np
import pytest

from covey.envs import Worlds, make_game, parallel_env

SMALL = {"map_size": 12, "max_cycles": 60}


def test_later_steps_change_nothing_that_was_returned_and_nothing_returned_changes_them():
    env, twin = (parallel_env("Battle-v0", **SMALL) for _ in range(2))
    env.reset(seed=3), twin.reset(seed=3)
    worlds = Worlds(make_game("Battle-v0", **SMALL), 1, seeds=[3])
    bots = [worlds.game.make_bot("scripted", group.agents) for group in worlds.game.groups]
    memories, kept, sizes = [bot.allocate(1) for bot in bots], [], set()
    while env.agents:
        joint = worlds.game.blank_actions(1)
        for bot, memory in zip(bots, memories, strict=True):
            bot.act(memory, worlds.state, joint)
        worlds.step(joint)
        actions = {name: joint[0, env.possible_agents.index(name), 0] for name in env.agents}
        # Out of order, the twin's actions go the slow way.
        step, spoiled = env.step(actions), twin.step(dict(reversed(actions.items())))
        np.testing.assert_equal(step, spoiled)
        for name, view in step[0].items():
            alone = worlds.game.observe(worlds.state, [0], [env.possible_agents.index(name)])
            np.testing.assert_array_equal(view, alone[0])
        kept.append((step, copy.deepcopy(step)))
        sizes.add(len(env.agents))
        for name in spoiled[0]:
            spoiled[0][name].fill(7), spoiled[4][name].update(note=1)
        for each in (*spoiled, twin.agents):
            each.clear()
    assert len(sizes) > 2, "some must die"
    for step, copied in kept:
        np.testing.assert_equal(step, copied)


@pytest.mark.parametrize("bad", [21, -1, 2**70, 1.0, None, np.zeros(2, int)])
def test_a_bad_action_among_good_ones_is_named_and_changes_nothing(bad):
    env = parallel_env("Battle-v0", **SMALL)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="for blue_0"):
        env.step(dict.fromkeys(env.agents, 0) | {"blue_0": bad})
    assert env.game_state.time[0] == 0
