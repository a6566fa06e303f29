"""Pursuit without exits, against an attacker who sees, on maps of 100 to 230 nodes.

two: two defenders against the optimal attacker, from starts that can be won in 100 steps.
six: six defenders. `covey exploit` trains a best response to each player. On new starts, each is
then held to whichever of those attackers, or `evade`, lasts longest against it.
solver: the solvers against brute force, on tiny games with any of the options.

Ten maps come from other generators than "random_maps". A folder of --maps is a second set.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from covey.cli.arguments import entrant
from covey.envs import make_game
from covey.envs.pursuit.cops_and_robber import tables
from covey.envs.pursuit.solving import double_oracle, seeing
from covey.evaluation.matches import Match, Side
from covey.training import exploit

CHASE = {"exits": [], "attacker_sees": True}


def drawn_maps(seed: int) -> Iterator[nx.Graph]:
    """Ten, in turn: blocks with missing crossings, rooms, and honeycombs with missing sides."""
    rng = np.random.default_rng(seed)
    for number in range(10):
        graph = nx.Graph()
        while not 100 <= len(graph) <= 230:
            height, width = rng.integers(8, 18, 2).tolist()
            if number % 3 == 0:
                graph = nx.grid_2d_graph(height, width)
                graph.remove_nodes_from([node for node in graph if rng.random() < 0.15])
            elif number % 3 == 1:
                graph = nx.random_geometric_graph(
                    height * width, 1.3 / (height * width) ** 0.5, seed=rng
                )
            else:
                graph = nx.hexagonal_lattice_graph(height // 2 + 2, width // 2 + 2)
                graph.remove_edges_from([edge for edge in graph.edges if rng.random() < 0.08])
            graph = graph.subgraph(max(nx.connected_components(graph), key=len))
        yield nx.convert_node_labels_to_integers(graph)


def match(game: Any, defenders: str, attacker: str, count: int) -> Match:
    rows = np.arange(count)
    sides = [
        Side(entrant(own, None).bots(game, team), rows)
        for team, own in enumerate((defenders, attacker))
    ]
    return Match(game, sides, rows.astype(np.uint64))


def two(players: list[str], maps: list[Any], reach: int, seed: int) -> None:
    rng, best, taken = np.random.default_rng(seed), [], {player: [] for player in players}
    for source in maps:
        options = {"num_defenders": 2, "capture_distance": reach, "attacker": None, **CHASE}
        game: Any = make_game("Pursuit-v0", scenario=source, **options)
        board, table = game.board, game.level.team_tables
        starts = rng.integers(len(board.moves), size=(5000, 3), dtype=np.int32)
        steps = np.array([seeing.worth_at(board, table, own[:2], own[2]) for own in starts])
        kept = np.flatnonzero((steps > 0) & (steps <= board.horizon))[:100]
        best.append(steps[kept])
        for player in players if len(kept) else ():
            played = match(game, player, "optimal", len(kept))
            played.state.defenders[:], played.state.trail[:, 0] = starts[kept, :2], starts[kept, 2]
            metrics = played.play().metrics
            taken[player].append(np.where(metrics["capture_rate"], metrics["steps"], np.inf))
    least = np.concatenate(best)
    print(f"capture distance {reach}: {len(least)} starts, which take {least.mean():.1f} steps")
    for player in players:
        ratios = np.concatenate(taken[player]) / least
        caught = np.isfinite(ratios)
        print(
            f"  {player}: catches in {caught.mean():.3f}, in {ratios[caught].mean():.3f} of the "
            f"optimal time; within 1.25 of it in {(ratios <= 1.25).mean():.3f}",
            flush=True,
        )


def games_of_six(maps: list[Any], each: int, rng: np.random.Generator) -> list[Any]:
    """Each map with so many sets of starts. All six start together in every other one."""
    found = []
    for source in maps:
        first = make_game("Pursuit-v0", scenario=source, **CHASE).full.level.scenario
        for number in range(each):
            runner, *posts = rng.choice(len(first.streets.ids), 7, replace=False).tolist()
            posts = posts[:1] * 6 if number % 2 else posts
            found.append(
                replace(first, attacker_start=runner, defender_starts=tuple(posts), drawn=())
            )
    return found


def best_responses(players: list[str], maps: list[Any], args: argparse.Namespace) -> list[str]:
    """Their exports. One that is in the folder already is kept."""
    (folder := args.out / "maps").mkdir(parents=True, exist_ok=True)
    for number, own in enumerate(games_of_six(maps, 30, np.random.default_rng([args.seed, 1]))):
        (folder / f"{number}.json").write_text(json.dumps(own.to_json()))
    runs = [args.out / f"against-{Path(player).name}" for player in players]
    options = {"scenario": str(folder), "attacker_sees": True, "capture_distance": args.reach}
    for player, run in zip(players, runs, strict=True):
        if not run.exists():
            exploit(
                "Pursuit-v0", player, out=run, options=options, minutes=args.minutes, seed=0, cpus=1
            )
    return [str(run) for run in runs]


def six(players: list[str], attackers: list[str], maps: list[Any], reach: int, seed: int) -> None:
    scenarios = games_of_six(maps, 200, np.random.default_rng(seed))
    rules = {"attacker": None, "attacker_sees": True, "capture_distance": reach}
    game, first = make_game("Pursuit-v0", scenario=scenarios, **rules), None
    for player in players:
        found = {own: match(game, player, own, len(scenarios)).play().metrics for own in attackers}
        worst = max(found.values(), key=lambda own: own["steps"].mean())
        first = worst["steps"] if first is None else first
        lead = first - worst["steps"]
        each = ", ".join(
            f"{Path(name).name} {own['steps'].mean():.2f}" for name, own in found.items()
        )
        print(
            f"  {player}: catches in {worst['capture_rate'].mean():.4f}, in "
            f"{worst['steps'].mean():.2f} steps ({each}); sooner than {players[0]} by "
            f"{lead.mean():.3f} ± {1.96 * lead.std() / len(lead) ** 0.5:.3f}",
            flush=True,
        )


def solver() -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
    from pursuit_rule_book import RuleBook, tiny_game

    for sees, method, count in ((True, seeing, 200), (False, double_oracle, 100)):
        games = [tiny_game(seed, attacker_sees=sees) for seed in range(count)]
        found = np.array([method.solve(make_game("Pursuit-v0", **g).full, 600)[:2] for g in games])
        values = np.array([RuleBook(own).value() for own in games])
        equal, mixed = (abs(found.T - values) < 1e-6).all(axis=0), abs(values - 0.5) < 0.499
        print(
            f"attacker_sees={sees}: {equal.sum()} of {count} equal; the mean value is "
            f"{values.mean():.2f}, and {mixed.sum()} lie between 0 and 1",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["two", "six", "solver"])
    parser.add_argument("players", nargs="*")
    parser.add_argument("--maps", type=Path, help="a folder of graphs' files")
    parser.add_argument("--capture-distance", dest="reach", type=int, default=0)
    parser.add_argument("--no-pair-tables", action="store_true", help="as on a larger map")
    parser.add_argument("--out", type=Path, default=Path("build/pursuit-chases"))
    parser.add_argument("--minutes", type=float, default=3, help="for each best response, or 0")
    parser.add_argument("--seed", type=int, default=2026)
    args = parser.parse_args()
    if args.measure == "solver":
        return solver()
    if args.no_pair_tables:
        tables.MAX_PAIR_POINTS = 0
    sets: dict[str, list[Any]] = {"drawn maps": list(drawn_maps(args.seed))}
    sets |= {str(args.maps): sorted(args.maps.iterdir())} if args.maps else {}
    everywhere = [own for maps in sets.values() for own in maps]
    wanted = args.measure == "six" and args.minutes
    trained = best_responses(args.players, everywhere, args) if wanted else []
    for name, maps in sets.items():
        print(name)
        if args.measure == "two":
            two(args.players, maps, args.reach, args.seed)
        else:
            six(args.players, ["evade", *trained], maps, args.reach, args.seed)


if __name__ == "__main__":
    main()
