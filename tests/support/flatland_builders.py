"""Observation builders on covey and in a live RailEnv. A script, as flatland_live.py is."""

import copy
import pickle
import random
import re
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flatland_levels import oddities
from flatland_parity import REFERENCE

from covey.envs import GameWrapper, RobustActions, check_game, make_game, parallel_env
from covey.envs.flatland import ObsBuilder, load_level, save_level

# Last on the path, so that a flatland-rl installed beside covey comes first.
sys.path.append(str(next(REFERENCE.glob("lib/*/site-packages"))))

from flatland.core.env_observation_builder import (
    ObservationBuilder,
    gauss_perturbation_observation_builder_wrapper,
)
from flatland.env_generation.env_generator import env_generator
from flatland.envs.observations import FullEnvObservation, GlobalObsForRailEnv, TreeObsForRailEnv
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.envs.rewards import ECML2026Rewards

SMALL = {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 30}


def tree(depth=2):
    return TreeObsForRailEnv(depth, ShortestPathPredictorForRailEnv(10))


def numbers(value):
    if isinstance(value, list | tuple):
        return [number for part in value for number in numbers(part)]
    return [-1.0 if value is None else float(value)]


class Everything(ObservationBuilder):
    """All that a RailEnv says of a train, and a sum that needs each step to be seen once."""

    def reset(self, env):
        super().reset(env)
        self.total = 0

    def get_many(self, handles=None):
        self.total += 1 + sum(agent.state for agent in self.env.agents)
        return super().get_many(handles)

    def get(self, handle=0):
        env, agent = self.env, self.env.agents[handle]
        speed, broken, distances = agent.speed_counter, agent.malfunction_handler, env.distance_map
        places = agent.current_configuration, agent.old_configuration, agent.target_configuration
        calls = sorted((*at.position, at.direction) for own in agent.waypoints for at in own)
        windows = [*agent.waypoints_earliest_departure, *agent.waypoints_latest_arrival]
        seen = [
            [self.total, env._elapsed_steps, env._max_episode_steps, env.width, env.height],
            [env.dones[handle], env.dones["__all__"], env.rewards_dict.get(handle, 0)],
            [place or [None] * 3 for place in (agent.initial_configuration, *places)],
            [agent.state, agent.state_machine.previous_state, agent.arrival_time],
            [speed.speed, speed.max_speed, speed.distance, speed.is_cell_entry],
            [broken.malfunction_down_counter, broken.num_malfunctions],
            [agent.earliest_departure, agent.latest_arrival, len(agent.targets)],
            [sum(numbers(calls)), sum(numbers(windows)), env.acceleration_delta],
            [env.get_info_dict()["action_required"][handle], env.malfunction_process_data],
            [len(env.resource_map.level_free_positions), env.rail.grid.sum()],
        ]
        whole = distances.get()[handle].ravel(), env.agent_positions.ravel()
        return np.concatenate([numbers(seen), *whole])


class Reading(ObservationBuilder):
    def __init__(self, read):
        super().__init__()
        self.read = read

    def get(self, handle=0):
        return self.read(self.env, self.env.agents[handle])


def assert_same(ours, theirs):
    if hasattr(theirs, "childs"):
        assert ours == theirs
    else:
        for one, other in zip(*([o] if isinstance(o, np.ndarray) else o for o in (ours, theirs))):  # noqa: B905
            np.testing.assert_allclose(one, other, rtol=1e-12, atol=1e-9)


def play_alike(live, id="Flatland-v0", as_array=None, steps=70, **options):
    """`live` has just been reset. Every step's observations are compared."""
    given = {"level": live, "malfunctions": "file", "wrappers": [ObsBuilder(live.obs_builder)]}
    env, rng = parallel_env(id, **given | options), np.random.default_rng(0)
    ours, theirs = env.reset()[0], live.obs_dict
    while True:
        for handle, own in env.game.obs_dict(env.game_state).items():
            assert_same(own, theirs[handle])
        for agent, own in ours.items() if as_array else ():
            np.testing.assert_allclose(own, as_array(theirs[int(agent[-1])]), rtol=1e-6, atol=1e-6)
        if not env.agents or live._elapsed_steps == steps:
            return live
        odds = [0.9, 0.05, 0.05] if "actions" in options else [0.1, 0.15, 0.5, 0.15, 0.1]
        actions = {agent: int(rng.choice(len(odds), p=odds)) for agent in env.agents}
        ours, _, _, _, infos = env.step(actions)
        taken = {int(a[-1]): int(infos[a].get("action_taken", actions[a])) for a in actions}
        theirs = live.step(taken)[0]


def rail_env(builder, **settings):
    settings = {"seed": 1, "n_agents": 5, "malfunction_interval": 30, **settings}
    durations = {"malfunction_duration_min": 1, "malfunction_duration_max": 4}
    return env_generator(obs_builder_object=builder, **durations, **settings)[0]


def check_all_that_a_builder_reads():
    rules = {"rewards": ECML2026Rewards(), "acceleration_delta": Fraction(1, 4)}
    live = rail_env(Everything(), n_cities=3, x_dim=40, line_length=3, p_level_free=0.5, **rules)
    live.clone_from(live, Everything())  # as from a file, whose targets are its last waypoints
    live.obs_builder.reset(live), live._get_observations()
    play_alike(live, as_array=np.asarray, steps=120)
    live = play_alike(
        rail_env(Everything()), "FlatlandRobust-v1", np.asarray, None, actions="routes"
    )
    assert live.dones["__all__"] and any(agent.arrival_time for agent in live.agents)


def check_odd_track(folder):
    data = oddities()
    for train in data["trains"]:
        train["latest_arrival"] = 50
    data["malfunctions"]["min_duration"] = 1
    level = load_level(data).with_new_malfunctions(np.random.default_rng(0))
    save_level(level, folder / "odd.pkl")
    live = RailEnvPersister.load_new(folder / "odd.pkl", obs_builder=Everything())[0]
    live.obs_builder.reset(live), live._get_observations()
    assert play_alike(live, steps=None).dones["__all__"]


def check_a_live_train_keeps_every_heading_of_its_target():
    live = rail_env(Everything(), n_cities=3, x_dim=40, line_length=3)
    ours = [len(train["targets"]) for train in load_level(live).to_data()["trains"]]
    assert ours == [len(agent.targets) for agent in live.agents] == [2] * 5


def check_flatlands_own():
    play_alike(rail_env(tree()), steps=40)
    play_alike(rail_env(GlobalObsForRailEnv()), as_array=lambda o: np.concatenate(o, 2), steps=40)
    # covey's own trees are held to flatland-rl's flattened ones elsewhere.
    options = {"actions": "routes", "ask": "choices", **SMALL}
    games = [
        make_game("Flatland-v0", observation="raw_tree", **options),
        make_game("Flatland-v0", wrappers=[ObsBuilder(tree())], **options),
    ]
    seen = [played(game, [3, 4], 20) for game in games]
    np.testing.assert_array_equal(*(observed(*pair) for pair in zip(games, seen, strict=True)))


def played(game, seeds, steps, action=1):
    game.reset(state := game.allocate(len(seeds)), np.arange(len(seeds)), seeds)
    for _ in range(steps):
        game.step(state, game.blank_actions(len(seeds)) + action)
    return state


def observed(game, state):
    return game.observe(state, *np.nonzero(np.ones_like(game.status(state))))


def check_copies_of_an_episode_keep_the_builders_memory():
    options = {"wrappers": [ObsBuilder(Everything)], "malfunction_interval": 10, **SMALL}
    game = make_game("Flatland-v0", **options)
    state = played(game, [5, 6], 12)
    middle, expected = copy.deepcopy(state), observed(game, state)
    stored = game.snapshot(state)
    game.step(state, game.blank_actions(2) + 1)
    later = observed(game, state)
    for own in (middle, game.restore(stored), pickle.loads(pickle.dumps(middle))):
        np.testing.assert_array_equal(observed(game, own), expected)
        game.step(own, game.blank_actions(2) + 4)
        observed(game, own)
    np.testing.assert_array_equal(observed(game, state), later)
    np.testing.assert_array_equal(observed(game, played(game, [6], 13)), later[4:])
    stored["pooled"][-1]["steps"].pop(0), stored["pooled"][-1]["steps"].pop(0)
    with pytest.raises(ValueError, match="damaged"):
        game.restore(stored)
    counting = ObsBuilder(Everything(), to_array=lambda seen: seen[:30])
    check_game("Flatland-v0", wrappers=[counting], **SMALL | {"max_episode_steps": 8})
    guarded = RobustActions(parallel_env("Flatland-v0", **options))
    guarded.reset(seed=0)
    assert guarded.step({})[0]["train_0"][1] == 1


def check_malfunctions_to_come_are_out_of_reach():
    def everything(env, agent):
        rest = {name: own for name, own in vars(env).items() if not callable(own)}
        return {"draws": env.np_random.rand(), "held": len(rest)}

    live = rail_env(Reading(everything))
    wrapper, before = ObsBuilder(live.obs_builder), random.getstate()
    assert wrapper.make().env is None and live.obs_builder.env is live
    game = make_game("Flatland-v0", wrappers=[wrapper], malfunction_interval=5, **SMALL)
    state = played(game, [0], 5)
    other = game.restore(game.snapshot(state))
    other.levels[0] = other.levels[0].with_new_malfunctions(np.random.default_rng(1))
    np.testing.assert_array_equal(observed(game, state), observed(game, other))
    assert random.getstate() == before
    assert observed(game, state)[0, 0] != observed(game, played(game, [1], 5))[0, 0]


def check_other_results_and_mistakes():
    def game_with(builder, *more, id="Flatland-v0", inner=(), **options):
        return make_game(id, wrappers=[*inner, ObsBuilder(builder, *more)], **SMALL | options)

    def noisy():
        own = Reading(lambda env, agent: np.zeros(2))
        return gauss_perturbation_observation_builder_wrapper(own, np.random.RandomState(0))

    class Twice(GameWrapper):
        def _step(self, state, actions, rewards):
            super()._step(state, actions, rewards), super()._step(state, actions, rewards)

    game = game_with(Reading(lambda env, agent: agent.current_configuration))  # None off the map
    assert observed(game, played(game, [0], 0)).tolist() == [[0, 0, 0]] * 4
    assert observed(game, played(game, [0], 25)).any()
    game = game_with(tree(), lambda node: [node.dist_min_to_target, len(node.childs)])
    assert (observed(game, played(game, [0], 0))[:, 1] == 4).all()
    assert observed(game := game_with(noisy), played(game, [0, 1], 1)).all()
    shared, growing = tree().predictor, Reading(lambda env, agent: [0] * (env._elapsed_steps + 1))
    signals = Reading(lambda env, agent: agent.state_machine.st_signals.movement_allowed)
    for cause, mistake in {
        "returned a RailEnv; give ObsBuilder a to_array": lambda: game_with(FullEnvObservation()),
        "only None": lambda: game_with(Reading(lambda env, agent: None)),
        "st_signals.movement_allowed": lambda: game_with(signals),
        "share one ShortestPath": lambda: game_with(lambda: TreeObsForRailEnv(2, shared)),
        "share one Reading": lambda: game_with(noisy()),
        "function of no arguments": lambda: game_with(TreeObsForRailEnv),
        "leave out 'observation'": lambda: game_with(tree(), observation="path"),
        "leave out 'tree_depth'": lambda: game_with(tree(), tree_depth=3),
        "FlatlandMeta-v0 lacks": lambda: game_with(tree(), id="FlatlandMeta-v0"),
        "Pursuit-v0 lacks": lambda: make_game("Pursuit-v0", wrappers=[ObsBuilder(tree())]),
        "first in wrappers": lambda: played(game_with(tree(), inner=[Twice]), [0], 1),
        "one shape": lambda: observed(game := game_with(growing), played(game, [0], 1)),
    }.items():
        with pytest.raises(ValueError, match=f"^[^\\n]*{cause}[^\\n]*$"):
            mistake()


def check_a_policy_plays_alike_in_each_form_of_the_game(folder):
    from untrained import exported, policy_set

    from covey.evaluation import evaluate

    counting = [ObsBuilder(Everything(), to_array=lambda seen: np.sin(seen[:30]))]
    options = SMALL | {"max_episode_steps": 80}

    def score(id, player, **more):
        results = evaluate(id, [player], games=2, options=options | more, wrappers=counting)
        return results["players"][0]["score"]

    def export(id, **more):
        return exported(
            policy_set(make_game(id, wrappers=counting, **options, **more)),
            folder / f"untrained-{id}",
        )

    guarded, plain = export("FlatlandRobust-v1", actions="routes"), export("Flatland-v0")
    assert score("FlatlandRobust-v1", guarded, actions="routes") == score("Flatland-v0", guarded)
    assert score("FlatlandRobust-v1", plain) == score("Flatland-v0", (plain, {"guard": "booked"}))
    assert score("FlatlandRobust-v1", guarded) != score("Flatland-v0", "idle")


def check_training_and_exports(folder):
    from flatland.ml.observations import flatten_tree_observation_for_rail_env as flattened
    from ray.rllib.algorithms.ppo import PPOConfig

    from covey.evaluation import evaluate
    from covey.policies import export_policy, load_player
    from covey.training import configure, start_ray

    def normalized(radius=10):
        predictor = ShortestPathPredictorForRailEnv(10)
        kind = flattened.FlattenedNormalizedTreeObsForRailEnv
        return kind(observation_radius=radius, max_depth=1, predictor=predictor)

    play_alike(rail_env(normalized()), as_array=np.asarray, steps=30)
    start_ray(log_to_driver=False)
    for arrays, id in ((False, "Flatland-v0"), (True, "FlatlandRobust-v1")):
        config = PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=2)
        config.training(train_batch_size_per_learner=80, minibatch_size=80, num_epochs=1)
        configure(config, id, arrays=arrays, wrappers=[ObsBuilder(normalized())], **SMALL)
        algorithm = config.build_algo()
        algorithm.train()
        export = export_policy(algorithm, folder / id)
        algorithm.stop()
        given = {"games": 2, "options": SMALL, "wrappers": [ObsBuilder(normalized)]}
        results = evaluate("Flatland-v0", [export, "planner"], **given)
        assert "observation_radius=10" in results["wrappers"][0] and len(results["players"]) == 2
        env = parallel_env(id, wrappers=given["wrappers"], **SMALL)
        observations, player = env.reset(seed=0)[0], load_player(export, env)
        player.reset(seed=0)
        assert len(player.act(observations)) == 4
        for others in ([], [ObsBuilder(normalized(5))]):
            with pytest.raises(ValueError, match=r"wrappers=\[ObsBuilder.*observation_radius=10"):
                load_player(export, parallel_env(id, wrappers=others, **SMALL))


def check_the_manual():
    page, names = Path(__file__).parents[2] / "docs" / "flatland-observations.md", {}
    for snippet in re.findall(r"```py\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(compile(snippet, page.name, "exec"), names)
    assert names["observations"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["training"]:
            check_training_and_exports(Path(scratch))
            check_a_policy_plays_alike_in_each_form_of_the_game(Path(scratch))
        else:
            check_all_that_a_builder_reads()
            check_odd_track(Path(scratch))
            check_a_live_train_keeps_every_heading_of_its_target()
            check_flatlands_own()
            check_copies_of_an_episode_keep_the_builders_memory()
            check_malfunctions_to_come_are_out_of_reach()
            check_other_results_and_mistakes()
            check_the_manual()
