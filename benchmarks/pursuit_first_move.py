"""`lookahead` on 30×30 grids with many defenders and exits: its first move, and its wins.

rim: a full grid, the attacker in the middle, exits on the rim and defenders anywhere.
gaps and sparse: "random_grid" with four side edges in five, and with its usual half.
drawn: a full grid on which covey draws the places.
Both players meet the same random routes, and then an attacker who dashes for any exit left open.
"""

import argparse
import time
from typing import Any

import networkx as nx
import numpy as np

from covey.core.bots import Lineup
from covey.envs import Worlds, make_game
from covey.policies import PlayerSpec

SIDE, PLAYERS = 30, ("lookahead", "cover")
SIDES_KEPT = {"gaps": 0.8, "sparse": 0.5}


def options_of(kind: str, defenders: int, exits: int, seed: int) -> dict[str, Any]:
    grid, rng = nx.grid_2d_graph(SIDE, SIDE), np.random.default_rng(seed)
    drawn = {"num_defenders": defenders, "num_exits": exits, "map_seed": seed}
    if kind == "drawn":
        return drawn | {"scenario": grid}
    if kind in SIDES_KEPT:
        grid_options = {"grid_size": SIDE, "side_probability": SIDES_KEPT[kind]}
        return drawn | grid_options | {"scenario": "random_grid"}
    middle = SIDE // 2, SIDE // 2
    rim = [node for node in grid if grid.degree(node) < 4]
    inner = [node for node in grid if grid.degree(node) == 4 and node != middle]
    return {
        "scenario": grid,
        "attacker_start": middle,
        "exits": rng.permutation(rim)[:exits].tolist(),
        "defender_starts": rng.permutation(inner)[:defenders].tolist(),
        "horizon": SIDE,
    }


def dash(board: Any, state: Any, goals: Any, rng: np.random.Generator) -> Any:
    """A step towards each world's goal, or towards an exit that no defender is in time for."""
    runner = state.trail[np.arange(len(goals)), state.time]
    run, guard = board.run_distance[runner], board.guard_distance[state.defenders].min(axis=1)
    is_open = (run < guard) & (run <= board.horizon - state.time[:, None])
    goals = np.where(is_open.any(axis=1), is_open.argmax(axis=1), goals)
    left = board.run_distance[board.moves[runner], goals[:, None]]
    return (left + rng.random(left.shape)).argmin(axis=1)


def play(game: Any, player: str, games: int, dashes: bool = False) -> tuple[float, float, float]:
    """The win rate, and the first move's seconds by the clock and on the CPU."""
    worlds, first = Worlds(game.full if dashes else game, games, seed=0), []
    lineup, actions = Lineup(PlayerSpec(player).bots(game)), game.full.blank_actions(games)
    state = worlds.state if dashes else game.full_state(worlds.state)
    rows, board, rng = np.arange(games), game.full.board, np.random.default_rng(0)
    lineup.reset(memories := lineup.allocate(games), state, rows, rows.astype(np.uint64))
    near = np.flatnonzero(board.run_distance[board.starts[0, -1]] <= board.horizon)
    goals = rng.choice(near, games)
    while not worlds.over.all():
        clock, cpu = time.perf_counter(), time.process_time()
        lineup.act(memories, state, actions)
        first = first or [time.perf_counter() - clock, time.process_time() - cpu]
        actions[:, -1, 0] = dash(board, state, goals, rng)
        worlds.step(actions if dashes else actions[:, game.seats])
    return worlds.returns[:, 0].mean(), *first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--defenders", type=int, default=16)
    parser.add_argument("--exits", type=int, default=60)
    parser.add_argument("--games", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--kinds", nargs="+", default=["rim", "gaps", "sparse", "drawn"])
    args = parser.parse_args()
    for player in PLAYERS:
        play(make_game("Pursuit-v0"), player, 1)  # compiles
    for kind in args.kinds:
        for seed in range(args.seeds):
            game = make_game("Pursuit-v0", **options_of(kind, args.defenders, args.exits, seed))
            clock, cpu = play(game, "lookahead", 1)[1:]
            watches = game.full.level.watches
            rates = [
                " and ".join(f"{play(game, own, args.games, dashes)[0]:.2f}" for own in PLAYERS)
                for dashes in (False, True)
            ]
            print(
                f"{kind} {seed}: first move {clock:.1f} s ({cpu:.1f} on the CPU), "
                f"{'unproved' if watches.unproved[0] else f'{len(watches.totals)} watches'}; "
                f"lookahead and cover win {rates[0]} against routes, {rates[1]} against dashes",
                flush=True,
            )


if __name__ == "__main__":
    main()
