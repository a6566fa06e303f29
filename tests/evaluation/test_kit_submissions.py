"""Submissions in the format of the Flatland starter kit, which play in flatland-rl."""

import json
import shutil
import subprocess

import pytest
from flatland_parity import REFERENCE

from covey.envs import Worlds, make_game
from covey.envs.flatland import save_level
from covey.evaluation import Limits, evaluate
from covey.evaluation.matches import Bounds, Match, Side, episode_seeds
from covey.evaluation.participants import load_players, running
from covey.evaluation.submissions.bot_runtime.flatland import class_name, variables_of
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("flatland")

OPTIONS = {"n_agents": 5, "x_dim": 40, "n_cities": 3, "line_length": 3, "max_episode_steps": 150}
OPTIONS |= {"malfunction_interval": 60, "malfunction_duration_min": 0}
DOCKERFILE = """FROM python:3.12-slim
ENV POLICY=submission.my_policy.MyPolicy
ENV OBS_BUILDER=submission.my_observation_builder.MyObservationBuilder
"""
BUILDER = """
import json
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

class MyObservationBuilder(TreeObsForRailEnv):
    def __init__(self):
        super().__init__(1, ShortestPathPredictorForRailEnv(10))

    def get_many(self, handles=None):
        trains = [
            [int(a.state), a.current_configuration, a.malfunction_handler.malfunction_down_counter]
            for a in self.env.agents
        ]
        print(json.dumps([self.env.agent_positions.argmax(), trains], default=int))
        return super().get_many(handles)
"""
POLICY = """
from flatland.core.policy import Policy
from flatland.envs.rail_env_action import RailEnvActions

class MyPolicy(Policy):
    def act(self, observation, **kwargs):
        ways = {side: node for side, node in observation.childs.items() if hasattr(node, "childs")}
        best = min(ways, key=lambda side: ways[side].dist_min_to_target, default="F")
        if best in ways and ways[best].dist_other_agent_encountered < 3:
            return RailEnvActions.STOP_MOVING
        return {"L": 1, "R": 3}.get(best, 2)
"""
IN_FLATLAND_RL = """
import sys
from flatland.envs.persistence import RailEnvPersister
from submission.my_observation_builder import MyObservationBuilder
from submission.my_policy import MyPolicy

env, _ = RailEnvPersister.load_new(sys.argv[1], obs_builder=MyObservationBuilder())
seen = env._get_observations()
while not env.dones["__all__"]:
    seen, *_ = env.step(MyPolicy().act_many(env.get_agent_handles(), list(seen.values())))
"""
#: It prints all that it can learn of the episode's chance, and what its own copy would do next.
CURIOUS = """
import random, sys
from flatland.envs.observations import FullEnvObservation as MyObservationBuilder

class MyPolicy:
    def act_many(self, handles, observations):
        env, frame = observations[0], sys._getframe()
        while "setup" not in frame.f_locals:
            frame = frame.f_back
        print([frame.f_locals["setup"]["seed"], env.np_random.randint(2**30), random.random()])
        for _ in range(100):
            env.step({})
        print([sum(agent.malfunction_handler.num_malfunctions for agent in env.agents)])
        raise SystemExit
"""


def kit(folder, policy=POLICY, builder=BUILDER, dockerfile=DOCKERFILE):
    (package := folder / "submission").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "my_policy.py").write_text(policy)
    (package / "my_observation_builder.py").write_text(builder)
    if dockerfile:
        (folder / "Dockerfile").write_text(dockerfile)
    return folder


def entry(path, **settings):
    return PlayerSpec(path, {"python": str(REFERENCE), **settings})


def play(player, game, seed=0, opening_moves=0):
    """The lists that it printed, the trains before each step, and any forfeit."""
    (loaded,), _, limits = load_players([player], game, Limits())
    (seeds := episode_seeds(0, 1))[:] = seed
    with running(loaded, game, 0, limits, seed) as (own, bot):
        side, steps = Side([bot], seeds.argsort()), []
        match = Match(game, [side], seeds, Bounds(opening_moves))
        for _ in match.steps():
            steps.append(match.state.trains[0].copy())
    lines = [line for line in own.process.log.splitlines() if line.startswith("[")]
    return lines, steps, side.forfeits.get(0)


def test_it_sees_and_plays_the_episode_that_it_would_in_flatland_rl(tmp_path):
    level = Worlds(make_game("Flatland-v0", **OPTIONS), 1, seed=3).state.levels[0]
    save_level(level, path := tmp_path / "level.pkl")
    folder = kit(tmp_path / "kit")
    game = make_game("Flatland-v0", level=path, malfunctions="file")
    log, steps, forfeit = play(entry(folder), game)
    command = [REFERENCE / "bin" / "python", "-c", IN_FLATLAND_RL, path]
    theirs = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert not forfeit and log == theirs.stdout.splitlines()[:-1]
    assert steps[-1]["malfunctions"].sum() > 3 and (steps[-1]["place"] != steps[0]["place"]).any()


def test_after_opening_moves_and_behind_a_guard_it_sees_what_the_trains_really_did(tmp_path):
    game = make_game("Flatland-v0", **OPTIONS)
    folder = kit(tmp_path, dockerfile=None) / "submission"
    log, steps, forfeit = play(entry(folder, guard="booked", max_active=2), game, 0, 20)
    places = Worlds(game, 1, seeds=episode_seeds(0, 1) * 0).state.levels[0].rail.places.tolist()
    assert not forfeit
    for line, trains in zip(log, steps[20:], strict=True):
        for seen, (state, place, broken, *_) in zip(
            json.loads(line)[1], trains.tolist(), strict=True
        ):
            where = [[*places[place][:2]], places[place][2]] if 3 <= state < 6 else None
            assert seen == [state, where, broken]


def test_it_learns_nothing_of_malfunctions_to_come(tmp_path):
    folder = kit(tmp_path / "kit", CURIOUS, CURIOUS)
    worlds = Worlds(make_game("Flatland-v0", **OPTIONS), 1, seed=3)
    data, logs = worlds.state.levels[0].to_data(), []
    for hits in ([7, 90], [20]):
        data["malfunctions"]["draws"]["hits"] = hits
        game = make_game("Flatland-v0", level=data, malfunctions="file")
        logs.append(play(entry(folder), game, seed=123456789)[0])
    assert logs[0] == logs[1] and logs[0][1] == "[0]" and "123456789" not in logs[0][0]


def test_it_is_one_player_among_others_and_is_held_to_the_limits(tmp_path):
    writes = f"open({str(tmp_path / 'escaped')!r}, 'w')"
    kit(tmp_path / "entries", writes, dockerfile=None)
    (kit(tmp_path / "slow", "import time; time.sleep(60)") / "main.py").write_text("'trains it'")
    shutil.make_archive(tmp_path / "entries" / "slow", "zip", tmp_path, "slow")
    limits, entries = Limits(turn_seconds=1, overage_seconds=2), [entry(tmp_path / "entries")]
    results = evaluate("Flatland-v0", entries, games=1, options=OPTIONS, limits=limits)
    reasons = {own["name"]: json.dumps(own) for own in results["players"]}
    assert "ran out of time" in reasons["slow.zip"] and "PermissionError" in reasons["submission"]
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("id", "options", "dockerfile", "cause"),
    [
        ("Pursuit-v0", {}, DOCKERFILE, "not for Pursuit-v0"),
        ("FlatlandDispatch-v0", {}, DOCKERFILE, "not for FlatlandDispatch-v0"),
        ("FlatlandMeta-v0", {}, DOCKERFILE, "not for FlatlandMeta-v0"),
        ("Flatland-v0", {"actions": "routes"}, DOCKERFILE, "at their defaults"),
        ("Flatland-v0", {}, "ENV POLICY=${NAME}", "names no class"),
        ("Flatland-v0", {}, 'ENV POLICY="a.B', "cut off"),
    ],
)
def test_what_cannot_play_is_refused_before_a_game(id, options, dockerfile, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        evaluate(id, [entry(kit(tmp_path, dockerfile=dockerfile))], options=options)


def test_a_python_without_flatland_rl_is_refused(tmp_path):
    subprocess.run([REFERENCE / "bin" / "python", "-m", "venv", "--without-pip", tmp_path / "bare"])
    player = PlayerSpec(kit(tmp_path / "kit"), {"python": str(tmp_path / "bare")})
    with pytest.raises(ValueError, match=r"needs the package flatland.*--python"):
        evaluate("Flatland-v0", [player])


@pytest.mark.parametrize(
    "text",
    [
        b"ENV POLICY a.B",
        b'\xef\xbb\xbfenv X=1 \\\r\n  # why\r\n  POLICY="a.B"\r\n',
        b"ENV POLICY=c.D\nENV POLICY=a.B\n# ENV POLICY=e.F",
        b"ENV POLICY_PKG=a POLICY_CLS=B",
    ],
)
def test_a_dockerfile_is_read_as_docker_reads_it(text):
    assert class_name(variables_of(text), "POLICY") == "a.B"
