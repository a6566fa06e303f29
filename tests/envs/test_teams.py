"""Who plays together in an ordinary environment, and what is asked when that is not plain."""

from collections import defaultdict, namedtuple

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box
from magent2.environments import combined_arms_v6
from own_games import Darts, Lifting, Nim, always
from ray.rllib.algorithms.ppo import PPOConfig
from untrained import exported, policy_set, searching

from covey.callbacks import Gating, OpponentPool, upgrade
from covey.core.bots import RandomBot
from covey.envs import ACTING, TERMINATED, Game, GameWrapper, Group, Worlds, make_game, parallel_env
from covey.envs.external.teams import require_teams
from covey.evaluation import evaluate
from covey.evaluation.head_to_head import duel
from covey.evaluation.matches import Bounds
from covey.policies import PlayerSpec, load_player
from covey.training import MCTSConfig, configure
from covey.training.algorithms.mcts.replay import Steps

ASKS = r'cannot tell which agents.*set the option teams to "all".*"each"'


class Dilemma(Lifting):
    """Lifting costs the lifter 3."""

    def pay(self, actions):
        return {a: own - 3 * actions[a] for a, own in super().pay(actions).items()}


class Tug(Lifting):
    """Agents whose names begin alike pull one way."""

    def pay(self, actions):
        side = {agent: 1 if agent.startswith("red") else -1 for agent in actions}
        pull = sum(side[agent] * own for agent, own in actions.items())
        return {agent: 0.1 * pull * side[agent] for agent in actions}


class Poker(Lifting):
    def pay(self, actions):
        return {a: np.float32(own - np.mean([*actions.values()])) for a, own in actions.items()}


class Tiring(Lifting):
    def leaves(self, agent):
        return self.time == (2 if agent == "a" else 5)


class Unpaid(Lifting):
    def pay(self, actions):
        return dict.fromkeys(actions, 0)


def division(game):
    agents = np.array(game.agents)
    return {team: agents[game.team_of == t].tolist() for t, team in enumerate(game.teams)}


def scores(env, players, **settings):
    return [row["score"] for row in evaluate(env, players, **{"games": 4} | settings)["players"]]


def test_teammates_are_scored_together():
    assert scores(Lifting, {"lifts": always(1), "rests": always(0)}) == [10, 0]


@pytest.mark.parametrize(
    ("source", "agents", "teams"),
    [
        (Lifting, "a b c", {"all": "a b c"}),
        (Tiring, "a b", {"all": "a b"}),
        (Tug, "red blue", {"red": "red", "blue": "blue"}),
        (Tug, "red_0 blue_0 red_1 blue_1", {"red": "red_0 red_1", "blue": "blue_0 blue_1"}),
        (Tug, "red x y z", {"red": "red", "x+y+z": "x y z"}),
        (Poker, "a b c", {"a": "a", "b": "b", "c": "c"}),
    ],
)
def test_plainly_shared_or_zero_sum_rewards_need_no_argument(source, agents, teams):
    game = make_game(source, agents=agents.split())
    assert division(game) == {team: own.split() for team, own in teams.items()}


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("mpe/simple_spread_v4", {"all": 3}),
        ("mpe2:mpe/simple_speaker_listener_v4", {"all": 2}),
        ("mpe2.simple_tag_v4:parallel_env", {"adversary": 3, "agent": 1}),
        ("mpe/simple_world_comm_v3", {"adversary": 4, "agent": 2}),
        ("mpe/simple_crypto_v3", {"adversary": 1, "agent": 2}),
        ("sisl/pursuit_v6", {"all": 8}),
        ("butterfly/knights_archers_zombies_v11", {"all": 4}),
        ("classic/rps_v2", {"player_0": 1, "player_1": 1}),
        (combined_arms_v6.parallel_env(map_size=16), {"red": 6, "blue": 6}),
        (lambda: parallel_env("Pursuit-v0", attacker=None), {"defenders": 4, "attacker": 1}),
    ],
    ids=range(10),
)
def test_known_games_need_no_argument_and_no_trial(source, sizes):
    game = make_game(source)
    assert {team: len(own) for team, own in division(game).items()} == sizes
    assert not game.division.by_rewards


@pytest.mark.parametrize(
    ("teams", "found"),
    [
        ("all", {"all": ["a", "b", "c"]}),
        ("each", {"a": ["a"], "b": ["b"], "c": ["c"]}),
        ([["c", "a"], ["b"]], {"a+c": ["a", "c"], "b": ["b"]}),
        ({"us": ["a"], "them": ("b", "c")}, {"us": ["a"], "them": ["b", "c"]}),
    ],
)
def test_the_option_or_the_metadata_says(teams, found):
    class Declared(Dilemma):
        metadata = {"teams": teams}

    assert division(make_game(Dilemma, agents="abc", teams=teams)) == found
    assert division(make_game(Declared, agents="abc", wrappers=[GameWrapper])) == found
    assert make_game(Declared, agents="abc", teams=[["a", "b", "c"]]).teams == ("all",)
    assert make_game(Darts, teams=[[0, 1]]).teams == ("all",)


@pytest.mark.parametrize(
    ("teams", "message"),
    [
        ("both", 'give "all" for one team'),
        (["a", "b"], "or lists like"),
        ([["a", "b"], []], "or lists like"),
        ([["a"], ["B"]], "unknown agent in teams 'B'; did you mean 'b'"),
        ([["a"]], "names 'b' 0 times"),
        ([["a", "b"], ["b"]], "names 'b' 2 times"),
    ],
)
def test_teams_that_do_not_divide_the_agents_are_refused(teams, message):
    class Declared(Dilemma):
        metadata = {"teams": teams}

    with pytest.raises(ValueError, match=message):
        make_game(Dilemma, teams=teams)
    with pytest.raises(ValueError, match=f"the metadata of Declared: .*{message}"):
        evaluate(Declared, ["random"])


@pytest.mark.parametrize("source", [Dilemma, Unpaid])
def test_otherwise_it_asks_before_anything_is_scored_searched_or_pooled(source, tmp_path):
    with pytest.raises(ValueError, match=ASKS):
        evaluate(source, ["random"], out=tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
    for config in (MCTSConfig(), *(PPOConfig().callbacks(c) for c in (Gating(), OpponentPool()))):
        with pytest.raises(ValueError, match=ASKS):
            configure(config, source, perfect_information=True)
    with pytest.raises(ValueError, match=ASKS):
        load_player(searching(make_game(source)), source(), perfect_information=True)


def test_following_the_advice_scores_each_way(call):
    players = {"lifts": always(1), "rests": always(0)}
    assert scores(Dilemma, players, options={"teams": "all"}) == [-5, 0]
    assert scores(Dilemma, players, options={"teams": "each"}) == [-10, 5]
    arguments = "evaluate", "own_games:Lifting", "random", "--games=2", "--json"
    assert '"a+b"' in call(*arguments, "--set=agents=[a,b,c]", "--set=teams=[[a,b],[c]]")[1]


def test_what_needs_no_teams_neither_asks_nor_plays(tmp_path):
    class Counted(Dilemma):
        resets = 0

        def reset(self, seed=None, options=None):
            Counted.resets += 1
            return super().reset()

    configure(PPOConfig(), Counted, arrays=True, wrappers=[GameWrapper]).validate()
    load_player(always(1), Counted())
    assert Counted.resets == 0
    path = exported(policy_set(make_game(Counted)), tmp_path)
    assert load_player(path, Counted()).agents == ["a", "b"]


def test_a_reward_that_random_play_never_found_can_undo_what_it_showed():
    class Race(Lifting):
        """Each step costs all alike, until one has lifted 30 times in a row."""

        def leaves(self, agent):
            return self.time == 30

        def pay(self, actions):
            self.run = actions["a"] * (1 + (self.run if self.time > 1 else 0))
            return {"a": 10 if self.run == 30 else -1, "b": -1}

    assert scores(Race, [always(0)]) == [-30]
    with pytest.raises(ValueError, match=ASKS):
        scores(Race, [always(1)])


def test_an_illegal_move_says_nothing_of_the_teams():
    class Unnamed(Nim):
        def step(self, action):
            super().step(None if action is None else min(action, self.left - 1))
            if action == 2 and self.stones == 2:
                self.rewards = self._cumulative_rewards = {"first": -1, "second": 0}

    require_teams(game := make_game(Unnamed, stones=2))
    assert Worlds(game, 1).step([[2, 0]])[0].tolist() == [[-1, 0]]


def test_an_agent_that_never_enters_is_no_part_of_its_teams_mean():
    class Benched(Lifting):
        def reset(self, seed=None, options=None):
            seen, infos = super().reset()
            self.agents.pop()
            return seen, infos

    assert scores(Benched, [always(1)], options={"agents": "abc", "teams": "all"}) == [10]


def test_gating_prefers_the_better_team():
    game, seeds = make_game(Lifting), np.arange(20, dtype=np.uint64)
    lifts = PlayerSpec(always(1)).bots(game)
    assert duel(game, lifts, [RandomBot(game, [0, 1])], seeds, Bounds()).wins == 20


def test_a_policy_brings_its_teams_and_searches_in_any_division(tmp_path):
    options = {"perfect_information": True}
    for teams, lifts in (("each", 0), ("all", 1)):

        class Costly(Lifting):
            def pay(self, actions):
                return {a: own - 1.5 * actions[a] for a, own in super().pay(actions).items()}

            def leaves(self, agent):
                return True

        policies = searching(make_game(Costly, teams=teams), simulations=200, root="gumbel")
        path, env = exported(policies, tmp_path / teams), Costly()
        (player := load_player(path, env, **options)).reset(0)
        assert player.act(env.reset()[0]) == {"a": lifts, "b": lifts}
        assert scores(Costly, [path], options=options | {"teams": "all"}) == [0.5]


def test_a_stored_replay_with_a_team_for_each_agent_is_pooled():
    paid = np.array([[1, 3, 8]], np.float32)
    stored = {"steps": Steps(None, None, None, paid, 2 * paid, None)}
    steps = upgrade.replay(stored, make_game(Lifting, agents="abc", teams=[["a", "b"], ["c"]]))
    assert (steps["steps"].reward.tolist(), steps["steps"].outcome.tolist()) == (
        [[2, 8]],
        [[4, 16]],
    )
    with pytest.raises(ValueError, match="other teams"):
        upgrade.replay(steps, make_game(Lifting, agents="abc"))


def test_a_game_of_your_own_whose_agents_share_their_rewards_must_name_its_teams():
    class Hauling(Game):
        given = None

        def __init__(self, options):
            group = Group("all", (0, 1), Box(0, 1, (1,)), 2)
            super().__init__("Hauling", options, ["a", "b"], [group], self.given)

        def allocate(self, worlds):
            return namedtuple("State", "status")(np.zeros((worlds, 2), np.int8))

        def _reset(self, state, rows, seeds):
            state.status[rows] = ACTING

        def _step(self, state, actions, rewards):
            rewards[:] = (state.status == ACTING) * actions.sum(axis=1)
            state.status[:] = TERMINATED

        def _observe(self, state, worlds, agents, out):
            out[:] = 0

    with pytest.raises(ValueError, match=r"taken for rivals; pass teams={'all': \[0, 1\]}"):
        evaluate(Hauling, [always(1)])
    Hauling.given = {"all": [0, 1]}
    assert scores(Hauling, [always(1), always(0)]) == [4, 0]


def by_sight(observations):
    return {agent: int(np.abs(seen).sum() * 7) % 5 for agent, seen in observations.items()}


@pytest.mark.parametrize("api", ["aec", "parallel"])
@pytest.mark.parametrize("id", ["mpe/simple_spread_v4", "mpe/simple_tag_v4", "sisl/pursuit_v6"])
def test_each_team_gets_the_mean_that_a_plain_loop_gives(id, api):
    teams, options = division(make_game(id)), {"max_cycles": 40 if "mpe" in id else 8}
    results = evaluate(
        lambda **own: pettingzoo.make(api, id, **own),
        {"one": by_sight, "two": by_sight},
        games=2 * len(teams),
        options=options,
    )
    env, returns = pettingzoo.make("aec", id, **options), defaultdict(list)
    for seed in results["episode_seeds"]:
        env.reset(seed=seed)
        for agent in env.agent_iter():
            _, reward, *ends, _ = env.last()
            returns[agent].append(reward)
            if api == "aec" or agent == env.agents[0]:
                moves = by_sight({own: env.observe(own) for own in env.agents})
            env.step(None if any(ends) else moves[agent])
    for team, agents in teams.items():
        mean = sum(sum(returns[agent]) for agent in agents) / len(agents) / 2
        assert results["players"][0]["teams"][team]["score"] == pytest.approx(mean)
    assert any(map(any, returns.values()))
