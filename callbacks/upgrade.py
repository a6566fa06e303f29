"""What earlier checkpoint formats held in another form than today's."""

from typing import Any, NamedTuple

import numpy as np
from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.envs.game_spec import GameSpec
from covey.envs.registry import make_game
from covey.envs.unused import stored_options
from covey.envs.wrappers.task_sampling import TaskSampling
from covey.policies.policy_set import PolicySet


class UnpackedTasks(NamedTuple):
    task: Array  # (W,)
    parts: tuple[Any, ...]  # for each task, a State with a row for every world


def replay(state: dict[str, Any], game: Any) -> dict[str, Any]:
    """`state` of a replay buffer, with its positions as States of `game`."""
    if (steps := state["steps"]) is None:
        return state
    if steps.reward.shape[1] != len(game.teams):
        steps = _by_team(steps, game)
    if not isinstance(old := steps.state, UnpackedTasks):
        return state | {"steps": steps}
    if not isinstance(game, TaskSampling) or len(game.tasks) != len(old.parts):
        raise ValueError(f"the checkpoint has {len(old.parts)} tasks; give the same Curriculum")
    packed = game.allocate(len(old.task))
    for number in np.unique(old.task).tolist():
        rows = np.flatnonzero(old.task == number)
        game.put(packed, number, rows, take_rows(old.parts[number], rows))
    return state | {"steps": steps._replace(state=packed)}


def _by_team(steps: Any, game: Any) -> Any:
    """Each agent of an ordinary environment used to be a team."""
    if steps.reward.shape[1] != len(game.agents):
        raise ValueError("the checkpoint was trained with other teams; give the same ones")
    members = game.team_of[:, None] == np.arange(len(game.teams))
    shares = (members / members.sum(axis=0)).astype(steps.reward.dtype)
    return steps._replace(reward=steps.reward @ shares, outcome=steps.outcome @ shares)


def rebuilt(old: PolicySet) -> PolicySet:
    """A pool's export. Its pickled game and modules lack what their classes have gained since."""
    game, modules = old.game, {}
    if not isinstance(game, GameSpec):
        with stored_options():
            game = make_game(game.source, **game.options.given())
    for policy, module in old.modules.items():
        modules[policy] = RLModuleSpec.from_module(module).build()
        modules[policy].set_state(module.get_state())
    return PolicySet(game, modules, old.agents)
