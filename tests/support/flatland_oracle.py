"""Drives flatland-rl, in .venv-reference.

Each line of input is JSON: jobs, and the .npz for their results. Each line of output is null, or
what went wrong.
"""

import json
import pickle
import sys
import time
import traceback
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
from flatland.core.effects_generator import make_multi_effects_generator
from flatland.env_generation.env_generator import env_generator
from flatland.envs import malfunction_effects_generators, observations
from flatland.envs import rewards as reward_classes
from flatland.envs.grid.rail_env_grid import RailEnvTransitions
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

NODE_FIELDS = observations.Node._fields[:12]


def make(settings):
    from flatland.core.env_observation_builder import DummyObservationBuilder

    if "speed_ratios" in settings:
        settings["speed_ratios"] = {float(k): v for k, v in settings["speed_ratios"].items()}
    if effects := settings.pop("effects", None):
        made = (getattr(malfunction_effects_generators, name)(**own) for name, own in effects)
        settings["effects_generator"] = make_multi_effects_generator(*made)
    if "rewards" in settings:
        settings["rewards"] = getattr(reward_classes, settings["rewards"])()
    return env_generator(**settings, obs_builder_object=DummyObservationBuilder())[0]


def generate(path, steps_before=0, **settings):
    """With `steps_before`, it is saved after an earlier episode, and so carries its marks."""
    env = make(settings)
    if steps_before:
        for _ in range(steps_before):
            env.step(dict.fromkeys(env.get_agent_handles(), 2))
        env.reset(regenerate_rail=False, regenerate_schedule=False)
    RailEnvPersister.save(env, path)
    return {}


def generate_with_extras(path, **settings):
    """As most users save one: after a reset with tree observations, and with distance maps."""
    env = env_generator(**settings)[0]
    RailEnvPersister.save(env, path, save_distance_maps=True)
    return {}


def pieces():
    return {"pieces": list(RailEnvTransitions().transitions_all)}


def load(level, rules=None, builder=None):
    rules = rules or {}
    rewards = getattr(reward_classes, rules.get("rewards", "DefaultRewards"))
    rewards = rewards(**rules.get("penalties", {}))
    env, _ = RailEnvPersister.load_new(level, rewards=rewards, obs_builder=builder)
    for name in {"acceleration_delta", "braking_delta"} & set(rules):
        setattr(env, name, Fraction(rules[name]))
    return env


def tree_builder(depth):
    return observations.TreeObsForRailEnv(depth, ShortestPathPredictorForRailEnv(30))


def node_rows(node, depth):
    if not isinstance(node, observations.Node):
        return [[-np.inf] * 12] * ((4 ** (depth + 1) - 1) // 3)
    rows = [[float(getattr(node, name)) for name in NODE_FIELDS]]
    for side in "LFRB" if depth else "":
        rows += node_rows(node.childs[side], depth - 1)
    return rows


def normaliser(depth):
    """flatland-rl's own, whose module imports gymnasium and Ray only for declarations."""
    from unittest.mock import MagicMock

    for name in ("gymnasium", "ray.rllib.utils.typing"):
        sys.modules.setdefault(name, MagicMock())
    from flatland.ml.observations.flatten_tree_observation_for_rail_env import (
        FlattenedNormalizedTreeObsForRailEnv,
    )

    return FlattenedNormalizedTreeObsForRailEnv(max_depth=depth, observation_radius=10)


def with_conflicts(builder, handles):
    """4.3.0 looks for a list of one cell among cells, so never finds it. This unwraps the list."""
    original = observations.coordinate_to_position

    def unwrapped(_, cells):
        numbers = original(10_000, cells)
        return np.int64(numbers[0]) if len(cells) == 1 else numbers

    observations.coordinate_to_position = unwrapped
    try:
        return builder.get_many(handles)
    finally:
        observations.coordinate_to_position = original


def look(env, kind, depth):
    handles = env.get_agent_handles()
    builder = observations.GlobalObsForRailEnv() if kind == "global" else tree_builder(depth)
    builder.reset(env)
    if kind == "global":
        return [np.concatenate(builder.get(handle), axis=-1) for handle in handles]
    trees = with_conflicts(builder, handles) if kind == "conflicts" else builder.get_many(handles)
    rows = [np.array(node_rows(trees[handle], depth)) for handle in handles]
    flat = [np.concatenate([r[:, :6].ravel(), r[:, 6], r[:, 7:].ravel()]) for r in rows]
    return list(map(normaliser(depth).normalize_obs, flat)) if kind == "tree" else flat


def play(level, actions, rules=None, views=(), every=1, depth=2):
    env, trace, seen = load(level, rules), [], {kind: [] for kind in views}
    rewards = []
    for step, joint in enumerate(actions):
        for kind in views if step % every == 0 else ():
            seen[kind].append(look(env, kind, depth))
        _, paid, done, info = env.step(dict(enumerate(joint)))
        rows = []
        for n, agent in enumerate(env.agents):
            cell, heading = agent.current_configuration or ((-1, -1), -1)
            facts = [info[key][n] for key in ("state", "speed", "malfunction", "action_required")]
            progress = agent.speed_counter.distance
            rows.append([*cell, heading, *facts, progress, paid[n], done[n], done["__all__"]])
            rewards.append(paid[n])
        trace.append(np.array(rows, float))
        if done["__all__"]:
            break
    limits = {"num_agents": len(env.agents), "max_episode_steps": env._max_episode_steps}
    return {"trace": trace, "score": float(env.rewards.normalize(*rewards, **limits)), **seen}


def score(level, actions):
    """As `play`, but with only the outcome, which is several times quicker on a large level."""
    env, returns = load(level), 0
    for joint in actions:
        _, paid, done, _ = env.step(dict(enumerate(joint)))
        returns += np.array([paid[n] for n in range(len(joint))], float)
    limits = {"num_agents": len(env.agents), "max_episode_steps": env._max_episode_steps}
    return {
        "normalized_reward": float(env.rewards.normalize(*returns, **limits)),
        "arrived": np.mean([agent.state.name == "DONE" for agent in env.agents]),
        "over": done["__all__"],
    }


def evaluate(folder, episode):
    from flatland.evaluators.trajectory_evaluator import TrajectoryEvaluator
    from flatland.trajectories.trajectories import Trajectory

    trajectory = Trajectory.load_existing(data_dir=Path(folder), ep_id=episode)
    evaluator = TrajectoryEvaluator(trajectory)
    env = evaluator.evaluate(ignoring_action_required=False, tqdm_kwargs={"disable": True})
    return {"steps": env._elapsed_steps}


def record(folder, **settings):
    from flatland.core.policy import Policy
    from flatland.trajectories.policy_runner import PolicyRunner

    class Wandering(Policy):
        rng = np.random.default_rng(0)

        def act(self, *args, **kwargs):
            return int(self.rng.choice(5, p=[0.05, 0.1, 0.7, 0.1, 0.05]))

    Path(folder).mkdir()
    options = {"ep_id": "theirs", "snapshot_interval": 50, "tqdm_kwargs": {"disable": True}}
    PolicyRunner.create_from_policy(Wandering(), Path(folder), env=make(settings), **options)
    return {}


def save_in_play(path, steps):
    """As releases did that stored no count of steps."""
    env = make({"seed": 1})
    for _ in range(steps):
        env.step(dict.fromkeys(env.get_agent_handles(), 2))
    saved = RailEnvPersister.get_full_state(env)
    del saved["elapsed_steps"]
    Path(path).write_bytes(pickle.dumps(saved))
    return {}


def time_steps(level, actions, trees):
    env = load(level, builder=tree_builder(2) if trees else None)
    env.effects_generator.on_episode_start(env)
    joints = [dict(enumerate(joint)) for joint in actions]
    env.step(joints[0])  # fills the ring of malfunctions, which is not counted
    started = time.process_time()
    for joint in joints[1:]:
        env.step(joint)
    return {"rate": (len(joints) - 1) / (time.process_time() - started)}


def time_levels(count, **settings):
    env = make(settings | {"seed": 0})
    started = time.process_time()
    for _ in range(count):
        env.reset()
    return {"rate": count / (time.process_time() - started)}


def answer(jobs, path):
    results = {}
    for number, (name, arguments) in enumerate(jobs):
        for key, value in globals()[name](**arguments).items():
            results[f"{number}.{key}"] = np.array(value)
    np.savez(path, **results)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    replies, sys.stdout = sys.stdout, sys.stderr  # flatland-rl prints
    for line in sys.stdin:
        try:
            failure = answer(*json.loads(line))
        except Exception:
            failure = traceback.format_exc()
        print(json.dumps(failure), file=replies, flush=True)
