import numpy as np
import pytest
from configs import small_mcts, small_ppo
from matrix_games import BiasedRps, Inspection, always, frequencies
from own_games import Nim

from covey.callbacks import Gating, OpponentPool
from covey.core.worlds import Worlds
from covey.evaluation import evaluate
from covey.training import configure

PURE = [always(move) for move in range(3)]


def league(game, *callbacks, lr=0.03, arrays=True, **pool):
    config = small_ppo(64 if arrays else 1, lr=lr, entropy_coeff=0.3, use_kl_loss=False)
    config.callbacks([OpponentPool(anchors=[], **pool), *callbacks])
    return configure(config, game, arrays=arrays)


@pytest.mark.parametrize("kind", [pytest.param(BiasedRps, marks=pytest.mark.slow), Inspection])
def test_psro_finds_a_mixed_equilibrium(build, kind):
    oracle = {"exploit_every": 1, "exploit_iterations": 3, "exploit_from": "scratch"}
    pool = {"draw": "nash", "payoff_games": 1, "player": {"temperature": 0}}
    algorithm = build(league(kind, snapshots=1, exploiters=6, **oracle, **pool))
    for _ in range(5):
        result = algorithm.train()["pool"]
    played = frequencies(OpponentPool.mixture(algorithm), kind)
    for own, wanted in zip(played, kind.equilibrium, strict=True):
        assert own[: len(wanted)] == pytest.approx(wanted, abs=0.03)
    assert result["exploiters_trained"] == 5 and list(result["mixture"]) == ["row", "column"]


def test_episodes_draw_each_side_by_its_own_mixture_and_self_keeps_its_share(build):
    pool = {"draw": "nash", "payoff_games": 1, "snapshots": 0}
    algorithm = build(league(Inspection, opponents=["self", *PURE[:2]], **pool))
    mixture = algorithm.train()["pool"]["mixture"]
    assert list(mixture["row"].values()) == pytest.approx([3 / 7, 4 / 7])
    assert list(mixture["column"].values()) == pytest.approx([2 / 7, 5 / 7])
    seats = Worlds(algorithm.env_runner.game, 9000, seed=0).state.memory
    names = np.array([own.name if own else "self" for own in seats.seating])
    assert (names == "self").mean() == pytest.approx(1 / 3, abs=0.02)
    for learner, wanted in enumerate([2 / 7, 3 / 7]):
        met = names[seats.learner[:, learner] & (names != "self")]
        assert (met == "always_0").mean() == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize("arrays", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_exploiter_beats_the_learner_and_leaves_it_alone(build, arrays):
    pool = {"exploiters": 1, "exploit_every": 2, "exploit_iterations": 4, "snapshots": 0}
    pool |= {"opponents": [PURE[0]], "player": {"temperature": 0}}
    algorithm = build(league(BiasedRps, Gating(every=9), arrays=arrays, **pool))
    assert algorithm.train()["pool"]["exploiters_trained"] == 0
    result, pool = algorithm.train(), algorithm.callbacks[0]
    assert result["num_env_steps_sampled_lifetime"] == 256
    learner = pool.networks.player(pool.weights(), {"temperature": 0})
    exploiter = pool.networks.player(pool.exploiters["exploiter_2"], {"temperature": 0})
    moves = [frequencies(own, BiasedRps, 2)[0].argmax() for own in (learner, exploiter)]
    assert moves == [1, 2]  # paper beats the pool's rock, and scissors beat that
    assert algorithm.env_runner.game.roster.shares == {"always_0": 0.5, "exploiter_2": 0.5}


@pytest.mark.slow
def test_search_trains_exploiters_too(build):
    settings = {"exploiters": 1, "exploit_every": 1, "exploit_iterations": 2, "payoff_games": 4}
    pool = OpponentPool(draw="nash", anchors=[], **settings)
    algorithm = build(configure(small_mcts().callbacks(pool), Nim, perfect_information=True))
    assert list(algorithm.train()["pool"]["mixture"].popitem()[1]) == ["iteration_0", "exploiter_1"]
    pool = algorithm.callbacks[0]
    pairs = zip(
        *(w["mcts"].values() for w in (pool.weights(), *pool.exploiters.values())), strict=True
    )
    assert not all(np.array_equal(*pair) for pair in pairs)


def test_a_resumed_league_has_its_exploiters_and_payoffs(build, tmp_path):
    pool = {"exploit_every": 1, "exploit_iterations": 1, "draw": "nash", "opponents": [PURE[0]]}
    first = build(league(BiasedRps, exploiters=3, **pool))
    for _ in range(3):
        first.train()
    checkpoint, before = first.save_to_path(tmp_path), first.callbacks[0]
    (again := build(league(BiasedRps, exploiters=3, **pool))).restore_from_path(checkpoint)
    assert again.callbacks[0].payoffs.leads == before.payoffs.leads
    assert again.env_runner.game.roster.shares == before.shares()
    assert again.train()["pool"]["exploiters_trained"] == 4

    (fewer := build(league(BiasedRps, exploiters=1, **pool))).restore_from_path(checkpoint)
    (kept,) = fewer.callbacks[0].exploiters
    assert before.payoffs.weight_of(kept) == max(map(before.payoffs.weight_of, before.exploiters))


def test_with_four_seats_one_mixture_serves_all(build):
    pool = OpponentPool(opponents=["idle", "random"], draw="nash", snapshots=0, anchors=[])
    config = small_ppo().rl_module(model_config={"board": {"channels": 2, "dilations": []}})
    options = {"size": 5, "episode_steps": 8}
    algorithm = build(configure(config.callbacks(pool), "Halite-v0", arrays=True, **options))
    mixture = algorithm.train()["pool"]["mixture"]
    assert list(mixture.values()) == [{"idle": 1, "random": 0}] * 4  # `random` only spends
    results = evaluate("Halite-v0", [OpponentPool.mixture(algorithm)], games=4, options=options)
    assert results["players"][0]["score"] == 5000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exploit_every": 3}, "exploit_every is for a pool that trains exploiters"),
        ({"payoff_games": 3}, "payoff_games is for draw='nash'"),
        ({"exploiters": 1, "exploit_from": "best"}, "'learner', 'start' or 'scratch'"),
        ({"opponents": ["cover"], "snapshots": 0, "draw": "nash"}, "members for every team"),
    ],
)
def test_mistakes_fail_before_training(settings, message):
    with pytest.raises(ValueError, match=message):
        configure(small_ppo().callbacks(OpponentPool(**settings)), "Pursuit-v0", attacker=None)
