"""Travel times, capture at a distance, games without exits, and an attacker who sees."""

import networkx as nx
import numpy as np
import pytest
from pursuit_rule_book import RuleBook, tiny_game

from covey.envs import WAITING, Worlds, check_game, make_game, parallel_env
from covey.envs.pursuit.cops_and_robber import tables
from covey.envs.pursuit.cops_and_robber.induction import FREE, induce
from covey.envs.pursuit.rules import routes
from covey.envs.pursuit.rules.board import exit_at, row_of, steps_to_node, successors
from covey.envs.pursuit.solving import double_oracle, seeing
from covey.evaluation import evaluate
from covey.policies import load_player

pytestmark = pytest.mark.xdist_group("pursuit")
CHASE = {"exits": [], "attacker_sees": True}


def pursuit(**options):
    return make_game("Pursuit-v0", **options)


def timed(graph, longest, seed=0):
    times = np.random.default_rng(seed).integers(1, longest + 1, len(graph.edges)).tolist()
    nx.set_edge_attributes(graph, dict(zip(graph.edges, times, strict=True)), "travel_time")
    return {"scenario": graph, "weight": "travel_time"}


def as_in_the_book(board, position):
    return *board.ends[row_of(board, position)].tolist(), steps_to_node(board, position)


@pytest.mark.parametrize("sees", [False, True])
def test_the_kernel_follows_the_rule_book(sees):
    for seed in range(150):
        options = tiny_game(seed, attacker_sees=sees, horizon=8)
        game, book, rng = (
            pursuit(attacker=None, **options),
            RuleBook(options),
            np.random.default_rng(seed),
        )
        worlds, agents = Worlds(game, 1, seed), [*book.posts, book.runner]
        time, winner, state = 0, None, worlds.state
        while winner is None:
            moves, waits = [book.moves(own) for own in agents], state.status[0] == WAITING
            assert worlds.legal()[0, :, 0].sum(axis=1).tolist() == [len(own) for own in moves]
            actions = [rng.integers(len(own)) for own in moves]
            agents = [
                p if w else m[a] for p, w, m, a in zip(agents, waits, moves, actions, strict=True)
            ]
            rewards, ended = worlds.step(np.array([actions]))
            if not waits[-1] or book.caught(agents[:-1], agents[-1]):
                winner = book.winner(agents[:-1], agents[-1], time := time + 1)
            found = [*state.defenders[0], state.trail[0, time]]
            assert [as_in_the_book(game.board, own) for own in found] == agents
            assert (len(ended), rewards[0, 0], state.time[0]) == (
                winner is not None,
                winner or 0,
                time,
            )
            assert waits.any() == sees


@pytest.mark.parametrize("sees", [False, True])
def test_the_solver_agrees_with_brute_force(sees):
    values = []
    for seed in range(200 if sees else 40):
        options = tiny_game(seed, attacker_sees=sees)
        solution = (seeing if sees else double_oracle).solve(pursuit(**options).full, 600)
        values.append(RuleBook(options).value())
        assert solution[:2] == pytest.approx((values[-1],) * 2, abs=1e-6), seed
        if solution.steps and solution.steps < 7 and not options["exits"]:
            at = [RuleBook(options | {"horizon": solution.steps + n}).value() for n in (-1, 0)]
            assert at[1] == 1 and (at[0] == 0 or solution.steps == 1)
    assert min(np.mean(np.array(values) > 0.999), np.mean(np.array(values) < 0.001)) > 0.15
    assert sees or any(0.01 < value < 0.99 for value in values)


@pytest.mark.parametrize(
    ("source", "cops"),
    [
        ({"scenario": nx.random_labeled_tree(40, seed=0)}, 1),
        (timed(nx.random_labeled_tree(20, seed=1), 5), 1),
        ({"scenario": nx.cycle_graph(9)}, 2),
        ({"scenario": nx.grid_2d_graph(5, 6)}, 2),
        ({"scenario": nx.petersen_graph()}, 3),
        ({"scenario": nx.dodecahedral_graph()}, 3),
    ],
)
def test_known_cop_numbers(source, cops):
    """So many catch from all starts. With one fewer, the robber has a safe reply to any start."""
    board = pursuit(**source, **CHASE).full.board
    assert (induce(board, cops) < FREE).all()
    assert cops == 1 or (induce(board, cops - 1) == FREE).any(axis=1).all()


def worst(players, **options):
    found = evaluate("Pursuit-v0", players, options=options, worst_case=True, games=20)
    return found["players"]


def test_optimal_play_takes_the_steps_that_the_solver_says():
    options = {"scenario": nx.grid_2d_graph(5, 6), "num_defenders": 2, **CHASE}
    steps = seeing.solve(pursuit(**options).full, 60).steps
    optimal, surround, chase = worst(["optimal", "surround", "chase"], **options)
    assert optimal["worst_case_steps"] == surround["worst_case_steps"] == steps > 3
    assert chase["worst_case_steps"] > steps and chase["method"] == "optimal play"
    assert worst(["optimal"], **options, horizon=steps - 1)[0]["worst_case"] == 0


def test_an_attacker_who_sees_beats_any_mix():
    edges = [[hub, exit] for hub in ("start", "post") for exit in range(2)]
    places = {"attacker_start": "start", "defender_starts": ["post"], "exits": [0, 1]}
    (row,) = worst(["lookahead"], scenario={"edges": edges}, attacker_sees=True, **places)
    assert (row["worst_case"], row["method"]) == (0, "optimal play")


def test_the_walk_that_draws_out_a_mistake_is_found_where_no_escape_can_be_forced():
    options = {"scenario": "grid7_three", "attacker_sees": True}
    optimal, cover = worst(["optimal", "cover"], **options)
    assert optimal["worst_case"] == 1 > cover["worst_case"]


def test_past_the_limit_there_are_bounds_and_scripts(monkeypatch):
    game = pursuit(scenario="grid7", attacker_sees=True).full
    assert seeing.solve(game, 60)[:2] == (1, 1)
    with pytest.raises(ValueError, match="too many positions"):
        load_player("optimal", parallel_env("Pursuit-v0", attacker_sees=True))
    options = {"scenario": nx.grid_2d_graph(6, 6), "num_defenders": 6, **CHASE}
    assert seeing.solve(pursuit(**options).full, 60)[:2] == (1, 1)
    assert seeing.solve(pursuit(**options, horizon=1).full, 60)[:2] == (0, 1)
    monkeypatch.setattr(tables, "MAX_PAIR_POINTS", 0)
    (row,) = worst(["surround"], **options, map_seed=1)
    assert (row["worst_case"], row["method"]) == (1, "a script, evade")


@pytest.mark.parametrize(
    "options",
    [
        timed(nx.grid_2d_graph(4, 4), 3) | {"capture_distance": 1, "num_exits": 3},
        timed(nx.grid_2d_graph(3, 4), 3) | {"num_defenders": 2, "horizon": 9, **CHASE},
        {"scenario": "random_maps", "num_maps": 3, "max_travel_time": 3, "exits": [], "horizon": 9},
        {"scenario": "random_maps", "num_maps": 3, "max_travel_time": 3},
    ],
)
def test_the_games_conform(options):
    check_game("Pursuit-v0", attacker=None, **options)
    game = pursuit(**options)
    assert pursuit(**game.options.model_dump(mode="json")).fingerprint == game.fingerprint


def test_the_cost_follows_the_edges():
    graph = nx.grid_2d_graph(8, 8)
    sizes = set()
    for time in (2, 900):
        nx.set_edge_attributes(graph, time, "travel_time")
        board = pursuit(scenario=graph, weight="travel_time", num_exits=2).full.board
        sizes.add(sum(table.nbytes for table in board if isinstance(table, np.ndarray)))
    assert len(sizes) == 1


def test_times_are_scaled_and_rounded_and_the_quickest_edge_counts():
    graph = nx.MultiGraph(
        [(0, 1, {"m": 240}), (1, 0, {"m": 149}), (1, 2, {"m": 3}), (2, 3, {"m": 1e30})]
    )
    streets = pursuit(
        scenario=graph, weight="m", weight_per_step=50, attacker_start=0
    ).full.level.scenario.streets
    assert streets.times == (3, 3, 1, 1, 1001, 1001)


@pytest.mark.parametrize("listed", [True, False])
def test_random_routes_are_simple_paths_that_arrive_in_time(listed, monkeypatch):
    monkeypatch.setattr(routes, "MAX_LISTED_NODES", 10**5 * listed)
    source = timed(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)), 4, seed=listed)
    game = pursuit(**source, attacker_start=0, exits=[8], horizon=13, defender_starts=[4])
    board, walks = game.full.board, Worlds(game, 2000, 0).state.memories[0].routes
    assert (exit_at(board, walks[:, -1]) == 0).all()
    assert (successors(board, walks[:, :-1])[0] == walks[:, 1:, None]).any(axis=2).all()
    graph = source["scenario"]
    paths = nx.all_simple_paths(graph, 0, 8)
    expected = {tuple(p) for p in paths if nx.path_weight(graph, p, "travel_time") <= 13}
    assert {tuple(dict.fromkeys(own[own < 9].tolist())) for own in walks} == expected


def test_a_redraw_puts_no_defender_where_it_would_have_caught():
    options = timed(nx.grid_2d_graph(4, 4), 3) | {"exits": [], "capture_distance": 1}
    game, rng = pursuit(attacker=None, num_defenders=2, **options), np.random.default_rng(0)
    worlds = Worlds(game, 200, 0)
    for _ in range(6):
        worlds.step(rng.integers(game.choices, size=(200, 3)))
    redrawn = game.redraw(worlds.state, "attacker", np.arange(200))
    numbered = nx.convert_node_labels_to_integers(options["scenario"], ordering="sorted")
    book = RuleBook(tiny_game(0) | options | {"scenario": numbered})
    for world in np.flatnonzero(~worlds.over):
        *posts, runner = (
            as_in_the_book(game.board, own)
            for own in [*redrawn.defenders[world], redrawn.trail[world, 6]]
        )
        assert not book.caught(posts, runner)
    assert len(np.unique(redrawn.defenders, axis=0)) > 50


@pytest.mark.parametrize("sees", [False, True])
@pytest.mark.parametrize("observation", ["vector", "choices"])
@pytest.mark.parametrize("exits", [[], [(0, 0), (4, 4)]])
def test_only_an_attacker_who_sees_is_shown_the_defenders(sees, observation, exits):
    places = {"attacker_start": (2, 2), "defender_starts": [(0, 2)], "exits": exits}
    rules = {"attacker": None, "attacker_sees": sees, "observation": observation}
    game = pursuit(scenario=nx.grid_2d_graph(5, 5), **places, **rules)
    worlds = Worlds(game, 2, 0)
    worlds.step(np.array([[0, 2], [3, 2]]))
    first, second = game.observe(worlds.state, [0, 1], [1, 1])
    assert (first != second).any() == sees


def test_the_vector_says_how_far_each_is_from_its_next_node():
    scenario = {"edges": [[0, 1], [1, 2], [2, 3]], "travel_times": [3, 1, 7], "exits": [1]}
    env = parallel_env(
        "Pursuit-v0", scenario=scenario, attacker=[0, 1], attacker_start=0, defender_starts=3
    )
    env.reset(seed=0)
    seen, layout = env.step({"defender_0": 0})[0]["defender_0"], env.game.full.layout
    assert seen["observation"][layout.lanes : layout.moves].tolist() == [6 / 8, 2 / 4]
    assert seen["action_mask"].tolist() == [1, 0, 0]


def test_a_state_past_the_end_of_a_lane_is_refused():
    game = pursuit(attacker=None, **timed(nx.path_graph(6), 3))
    state = Worlds(game, 1, 0).state
    state.defenders[0, 0] = 7 + (5 << game.board.row_bits)
    with pytest.raises(ValueError, match="damaged"):
        game.restore(game.snapshot(state))


PATH = {"edges": [[0, 1], [1, 2]]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"scenario": PATH | {"travel_times": [2, time]}}, r"edge \[1, 2\] has the travel time")
            for time in (-1, 0, None, "slow", True, float("nan"))
        ),
        ({"scenario": PATH | {"travel_times": [2]}}, "one number for each"),
        ({"scenario": PATH | {"travel_times": [5000, 5000]}}, "raise weight_per_step"),
        ({"scenario": nx.path_graph(4), "weight_per_step": 2}, "'weight_per_step' applies only"),
        ({"max_travel_time": 2}, "'max_travel_time' applies only"),
        ({"capture_distance": -1}, "greater than or equal to 0"),
        ({"scenario": "random_maps", "exits": [], "num_exits": 3}, "'num_exits' applies only"),
        ({"scenario": ["grid7", PATH | {"exits": []}]}, "have exits and others none"),
        ({"attacker": "evade"}, "needs attacker_sees=True"),
        ({"attacker": None, "defenders": "lookahead", "exits": []}, "needs a game with exits"),
        ({"attacker": None, "defenders": "surround"}, r"needs a game with exits=\[\]"),
        ({"attacker": "adaptive", "exits": []}, "plans walks to exits"),
        ({"attacker": "best_response", "attacker_sees": True}, "plans walks to exits"),
    ],
)
def test_a_mistake_gets_one_line(options, message):
    with pytest.raises(ValueError, match=message) as error:
        pursuit(**options)
    assert "\n" not in str(error.value)
