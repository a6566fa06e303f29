"""Users' subclasses and wrappers, inside the guard and around it."""

import pickle

import numpy as np
import pytest
from flatland_levels import E, W, line, train
from flatland_stress import play_through, propose
from pettingzoo.utils import BaseParallelWrapper

from covey.core.state_ops import map_leaves
from covey.envs import GameWrapper, RobustActions, Worlds, make_game, parallel_env
from covey.envs.flatland import Guard, write_trajectory
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.rail import FORWARD
from covey.policies import MCTSModule, load_player
from covey.policies.players import load_bots
from covey.policies.policy_set import PolicySet

pytestmark = pytest.mark.xdist_group("flatland")

ROBUST = "FlatlandRobust-v1"
HEAD_ON = line(train([0, 1, E], [0, 10]), train([0, 10, W], [0, 1]))
CROWDED = {"preset": "Test_02", "observation": "none", "max_episode_steps": 150}
ROUTES = {"actions": "routes", "ask": "choices"}


class Costly(Flatland):
    def _step(self, state, actions, rewards):
        super()._step(state, actions, rewards)
        rewards[:] = -7


class CostlyInPublic(Flatland):
    def step(self, state, actions):
        return super().step(state, actions) * 0 - 7


class Flat(GameWrapper):
    def rewards(self, state, rewards):
        return np.full_like(rewards, -7)


class Counted(GameWrapper):
    """Pays the steps so far, which it keeps in the State."""

    def allocate_memory(self, worlds):
        return np.zeros(worlds)

    def on_reset(self, state, rows, seeds):
        state.memory[rows] = 0

    def rewards(self, state, rewards):
        state.memory[...] += 1
        return rewards * 0 + state.memory[:, None]


class Doubled(BaseParallelWrapper):
    def step(self, actions):
        seen, rewards, *rest = self.env.step(actions)
        return seen, {agent: 2 * reward for agent, reward in rewards.items()}, *rest


def around(wrapper, **options):
    return parallel_env(ROBUST, wrappers=[wrapper], **options)


def inside(wrapper, **options):
    return RobustActions(parallel_env("Flatland-v0", wrappers=[wrapper], **options))


def subclassed(kind, **options):
    return RobustActions(parallel_env(kind, **options))


SHAPED = [(subclassed, Costly), (subclassed, CostlyInPublic), (inside, Flat), (around, Flat)]


@pytest.mark.parametrize(("build", "shaping"), SHAPED)
@pytest.mark.parametrize(("form", "action"), [({}, FORWARD), (ROUTES, 0)])
def test_a_shaped_reward_outlasts_the_guard(tmp_path, build, shaping, form, action):
    env = build(shaping, level=HEAD_ON, record=True, **form)
    env.reset(seed=0)
    paid = set()
    while env.agents:
        paid |= set(env.step(dict.fromkeys(env.agents, action))[1].values())
    metrics = env.game.metrics(env.game_state)
    assert paid == {-7} and metrics["arrived"] == 1 and metrics["override_rate"] > 0
    assert env.game.scores(env.game_state, np.full((1, 2), -99.0)).tolist() == [[1, 1]]
    write_trajectory(env, tmp_path / "run")


@pytest.mark.parametrize(("build", "shaping"), SHAPED)
def test_the_game_for_evaluation_and_one_built_again_are_shaped_and_guarded(build, shaping):
    game = build(shaping, level=HEAD_ON).game
    scored = game.for_evaluation()
    again = make_game(pickle.loads(pickle.dumps(scored.source)), **scored.options.given())
    for own in (scored, again):
        state = Worlds(own, 1, seed=0).state
        paid = [own.step(state, [[FORWARD] * 2]) for _ in range(3)]
        assert own.options.malfunctions == "file" and (np.array(paid) == -7).all()
        assert own.infos(state)["overridden"].tolist() == [[False, True]]


def test_pettingzoo_wrappers_stay_and_an_episode_carries_on():
    plain = Doubled(parallel_env(Costly, level=HEAD_ON))
    plain.reset(seed=0)
    plain.step({})
    guarded = RobustActions(plain)
    _, rewards, *_, infos = guarded.step(dict.fromkeys(guarded.agents, FORWARD))
    assert list(rewards.values()) == [-14, -14] and infos["train_1"]["overridden"]
    assert (plain.unwrapped.game_state.time[0], guarded.unwrapped.game_state.time[0]) == (1, 2)


@pytest.mark.parametrize("build", [inside, around])
@pytest.mark.parametrize("form", [{}, ROUTES])
def test_a_wrappers_arrays_go_with_copies_and_change_no_move(build, form):
    game, bare = build(Counted, **CROWDED, **form).game, make_game(ROBUST, **CROWDED, **form)
    state, expected = Worlds(game, 2, seed=0).state, Worlds(bare, 2, seed=0).state
    rng, copies = np.random.default_rng(0), []
    for step in range(1, 100):
        actions = propose(bare, expected, "erratic", rng) % bare.choices
        bare.step(expected, actions)
        assert all(game.step(own, actions).max() == step for own in (state, *copies))
        if step == 50:
            copies = [map_leaves(np.copy, state), game.restore(game.snapshot(state))]
    assert bare.metrics(expected)["override_rate"].all()
    assert all(own.trains.tobytes() == expected.trains.tobytes() for own in (state, *copies))


def test_every_way_to_guard_a_player_plays_alike_under_a_wrapper():
    bare = make_game(ROBUST, **CROWDED)
    expected = play_through(bare, load_bots("shortest_path", bare), [0]).trains.tobytes()
    plain, called = (parallel_env("Flatland-v0", wrappers=[Counted], **CROWDED) for _ in range(2))
    for env, settings, guard in (
        (inside(Counted, **CROWDED), {}, dict),
        (around(Counted, **CROWDED), {}, dict),
        (plain, {"guard": "booked"}, dict),
        (called, {}, Guard(called)),
    ):
        seen, player = env.reset(seed=0)[0], load_player("shortest_path", env, **settings)
        player.reset(seed=0)
        while env.agents:
            seen = env.step(guard(player.act(seen)))[0]
        assert env.game_state.trains.tobytes() == expected


@pytest.mark.parametrize("theirs", ["Flatland-v0", ROBUST])
def test_bots_of_another_form_are_adopted_on_either_side_of_a_wrapper(theirs):
    bare = make_game(ROBUST, **CROWDED, **ROUTES)
    expected = play_through(bare, load_bots("shortest_path", bare), [0]).trains.tobytes()
    bots = load_bots("shortest_path", bare)
    bots[0].game = make_game(theirs, **CROWDED, **ROUTES)
    hosts = [inside(Counted, **CROWDED).game, around(Counted, **CROWDED).game]
    hosts += [make_game("Flatland-v0", wrappers=[Counted], **CROWDED)] * (theirs == ROBUST)
    for host in hosts:
        assert play_through(host, host.adopt(bots), [0]).trains.tobytes() == expected


@pytest.mark.parametrize(
    "learned_on", [pytest.param("Flatland-v0", marks=pytest.mark.slow), ROBUST]
)
def test_search_plays_on_either_side_of_a_wrapper(learned_on):
    options = {"level": HEAD_ON, "observation": "path", "max_episode_steps": 30}
    then = make_game(learned_on, **options)
    config = {"game": (then.id, then.options.given()), "mcts": {"teams": list(then.teams)}}
    module = MCTSModule(
        observation_space=then.groups[0].observation_space,
        action_space=then.groups[0].action_space(),
        model_config=config | {"fcnet_hiddens": [8]},
    )
    trained = PolicySet(then, {"trains": module}, {"trains": list(then.agents)})
    for env in (inside(Counted, **options), around(Counted, **options)):
        seen, player = env.reset(seed=0)[0], load_player(trained, env, search=True, simulations=4)
        player.reset(seed=0)
        for step in range(1, 11):  # which are all real: no imagined one is counted
            seen, rewards, *_ = env.step(player.act(seen))
            assert set(rewards.values()) == {step}


def test_a_state_stored_without_the_count_of_detours_goes_on():
    game = make_game("FlatlandRobust-v0", **CROWDED)
    state, rng = Worlds(game, 2, seed=0).state, np.random.default_rng(0)
    for _ in range(60):
        game.step(state, propose(game, state, "erratic", rng))
    stored = game.snapshot(state)
    again = game.restore(stored | {"arrays": stored["arrays"][:-2]})
    assert again.trains.tobytes() == state.trains.tobytes()
    assert state.guard.turns.any() and (again.guard.turns == state.guard.turns).all()


@pytest.mark.parametrize(
    ("id", "settings", "message"),
    [
        ("Flatland-v0", {"max_active": 3}, "add guard=booked"),
        (ROBUST, {"guard": "timed"}, "has its own guard"),
    ],
)
def test_a_guard_setting_that_would_do_nothing_is_refused(id, settings, message):
    with pytest.raises(ValueError, match=message):
        load_bots("shortest_path", make_game(id, level=HEAD_ON), **settings)
