"""Pursuit defenders against their worst walk, on maps that no training has seen.

small: 50 games of value 0.2 to 1, half of them below 1, as a share of the exact value. They come
from other generators than "random_maps", with plainly drawn places. Then the four built-in games.
streets: 20 games on a street map, in which some defender can reach each exit in time.
With --travel-times or --metres-a-step the edges take several steps.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from covey.cli.arguments import entrant
from covey.core.bots import Lineup
from covey.envs import Worlds, make_game
from covey.envs.pursuit.maps.sources import BUILT_IN
from covey.envs.pursuit.solving.double_oracle import solve
from covey.evaluation.pursuit.worst_case import worst_case

KEPT = Path(__file__).resolve().parents[1] / "build"


def can_be_won(game: Any) -> bool:
    board = game.full.board
    run, guard = board.run_distance[board.starts[0, -1]], board.guard_distance[board.starts[0, :-1]]
    return bool(((guard.min(axis=0) <= run) | (run > board.horizon)).all())


def plain_draw(rng: np.random.Generator) -> dict[str, Any]:
    seed, size, kind = int(rng.integers(2**31)), int(rng.integers(30, 80)), rng.integers(4)
    options = {
        "map_seed": seed,
        "num_defenders": rng.integers(2, 5),
        "num_exits": rng.integers(4, 11),
    }
    if kind < 2:
        chances = {
            "side_probability": rng.uniform(0.5, 1),
            "diagonal_probability": rng.uniform(0, 0.15),
        }
        return options | chances | {"scenario": "random_grid", "grid_size": rng.integers(5, 10)}
    graph = nx.random_geometric_graph(size, 1.35 / size**0.5, seed=seed)
    if kind == 2:
        graph = nx.newman_watts_strogatz_graph(size, 2, 0.6, seed=seed)
    return options | {"scenario": graph, "horizon": rng.integers(4, 9)}


def with_times(options: dict[str, Any], longest: int, rng: np.random.Generator) -> dict[str, Any]:
    """The same graph with a time for each street, a horizon to match, and defenders drawn anew."""
    plain = make_game("Pursuit-v0", **options).full.level.scenario
    graph, places = nx.Graph(plain.streets.edges), {"horizon": plain.horizon * (1 + longest) // 2}
    for _, _, data in graph.edges(data=True):
        data["travel_time"] = rng.integers(1, longest + 1)
    if options["scenario"] == "random_grid":
        places |= {"attacker_start": plain.attacker_start, "exits": [*{*plain.exits} & {*graph}]}
    drawing = {name: options[name] for name in ("map_seed", "num_defenders")}
    drawing |= {} if "exits" in places else {"num_exits": options["num_exits"]}
    return {"scenario": graph, "weight": "travel_time"} | places | drawing


def is_proved(game: Any) -> bool:
    """Whether its value is 1 by `lookahead`'s proof, which is quicker than solving it."""
    board, watches = game.board, game.level.watches
    threats = board.run_distance[board.starts[0, -1]] <= board.horizon
    return bool((watches.shares[0, threats] == 1).all() and not watches.unproved[0])


def small_games(seed: int, longest: int) -> list[tuple[Any, float]]:
    """Solving takes minutes, so they are kept."""
    KEPT.mkdir(exist_ok=True)
    if not (
        path := KEPT / f"pursuit-maps-{seed}{f'-times-{longest}' * (longest > 1)}.json"
    ).exists():
        rng, found = np.random.default_rng(seed), {True: [], False: []}
        while min(map(len, found.values())) < 25:
            try:
                options = plain_draw(rng)
                options = with_times(options, longest, rng) if longest > 1 else options
                game = make_game("Pursuit-v0", **options).full
            except ValueError:  # no exit is within reach
                continue
            if not can_be_won(game) or (len(found[True]) >= 25 and is_proved(game)):
                continue
            if (solution := solve(game, 3)).solved and solution.upper >= 0.2:
                found[solution.upper == 1].append((game.level.scenario.to_json(), solution.upper))
        path.write_text(json.dumps(found[False][:25] + found[True][:25]))
    return json.loads(path.read_text())


def worst(player: str, scenario: Any, games: int) -> float:
    game = make_game("Pursuit-v0", scenario=scenario)
    return worst_case(game, entrant(player, None).bots(game), games, seed=0)["worst_case"]


def small(players: list[str], seed: int, longest: int) -> None:
    games = small_games(seed, longest)
    values = np.array([value for _, value in games])
    for player in players:
        shares = np.array([worst(player, scenario, 1000) for scenario, _ in games]) / values
        built_in = BUILT_IN if longest == 1 else ()
        own = "".join(f"; {name} {worst(player, name, 4000):.3f}" for name in built_in)
        print(
            f"{player}: {shares.mean():.3f} of the value "
            f"(below 1: {shares[values < 1].mean():.3f}, "
            f"at 1: {shares[values == 1].mean():.3f}){own}",
            flush=True,
        )


def move_seconds(player: str, scenario: Any) -> list[float]:
    """CPU time, for one world at a time against random routes."""
    game, seconds = make_game("Pursuit-v0", scenario=scenario), []
    lineup, actions = Lineup(entrant(player, None).bots(game)), game.full.blank_actions(1)
    for seed in range(3):
        worlds = Worlds(game, 1, seed)
        memories = lineup.start(state := game.full_state(worlds.state), seed)
        while not worlds.over[0]:
            began = time.process_time()
            lineup.act(memories, state, actions)
            seconds.append(time.process_time() - began)
            worlds.step(actions[:, game.seats])
    return seconds


def streets(players: list[str], seed: int, path: str, metres: float | None, rated: bool) -> None:
    graph, scenarios = nx.read_graphml(path), []
    times = {"weight": "length", "weight_per_step": metres} if metres else {}
    while len(scenarios) < 20:
        game = make_game("Pursuit-v0", scenario=graph, map_seed=(seed := seed + 1), **times)
        scenarios += [game.full.level.scenario] if can_be_won(game) else []
    for player in players:
        move_seconds(player, "grid7")  # compiles
        seconds, rates = [], []
        for scenario in scenarios:
            seconds.append(move_seconds(player, scenario))
            rates += [worst(player, scenario, 400)] if rated else []
        later = 1000 * np.concatenate([own[1:] for own in seconds])
        each = " ".join(f"{rate:.2f}" for rate in rates)
        print(
            f"{player}: {f'{np.mean(rates):.3f} ({each}); ' if rated else ''}"
            f"a move takes {later.mean():.1f} ms, at most {later.max():.1f}, and a map's first "
            f"{1000 * np.mean([own[0] for own in seconds]):.0f}, at most "
            f"{1000 * max(own[0] for own in seconds):.0f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("players", nargs="+")
    parser.add_argument("--streets", help="a GraphML file, in place of the small games")
    parser.add_argument("--travel-times", type=int, default=1, help="the small games' longest")
    parser.add_argument("--metres-a-step", type=float, help="play the streets' own lengths")
    parser.add_argument("--only-speed", action="store_true", help="no worst case on the streets")
    parser.add_argument("--seed", type=int, default=2026)
    args = parser.parse_args()
    if args.streets:
        streets(args.players, args.seed, args.streets, args.metres_a_step, not args.only_speed)
    else:
        small(args.players, args.seed, args.travel_times)


if __name__ == "__main__":
    main()
