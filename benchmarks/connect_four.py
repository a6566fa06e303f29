"""Connect Four exports against a random player and against plain MCTS, moving first in half.

Plain MCTS is UCT with one random playout for each of its 200 simulations, on rules of its own.
"""

import argparse

import numba
import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.envs import make_game
from covey.evaluation.head_to_head import team_scores
from covey.evaluation.intervals import interval
from covey.evaluation.matches import Bounds, episode_seeds
from covey.policies.players import load_bots

ROWS, COLUMNS, ROLLOUTS = 6, 7, 200


@numba.njit
def drop(board: np.ndarray, column: int, side: int) -> bool:
    """Whether the piece makes four in a row."""
    row = np.flatnonzero(board[:, column] == 0)[-1]
    board[row, column] = side
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        run = 1
        for way in (1, -1):
            r, c = row + way * down, column + way * across
            while 0 <= r < ROWS and 0 <= c < COLUMNS and board[r, c] == side:
                run, r, c = run + 1, r + way * down, c + way * across
        if run >= 4:
            return True
    return False


@numba.njit
def uct(root: np.ndarray, seed: int) -> int:
    """The most visited move for side 1. The other side is -1."""
    np.random.seed(seed)
    child = np.zeros((ROLLOUTS + 1, COLUMNS), np.int64)
    visits, wins, nodes = np.zeros(ROLLOUTS + 1), np.zeros(ROLLOUTS + 1), 1
    for _ in range(ROLLOUTS):
        board, path, side, winner, in_tree = root.copy(), [0], 1, 0, True
        while winner == 0 and (board[0] == 0).any():
            moves = np.random.permutation(np.flatnonzero(board[0] == 0))
            move = moves[0]
            if in_tree:
                children = child[path[-1]][moves]
                if (children == 0).any():
                    move, in_tree = moves[children == 0][0], False
                    child[path[-1], move], nodes = nodes, nodes + 1
                else:
                    bonus = np.sqrt(2 * np.log(visits[path[-1]]) / visits[children])
                    move = moves[(wins[children] / visits[children] + bonus).argmax()]
                path.append(child[path[-1], move])
            winner, side = side * drop(board, move, side), -side
        for depth, node in enumerate(path):
            visits[node] += 1
            wins[node] += (1 + winner * (1 if depth % 2 else -1)) / 2
    return np.where(child[0] > 0, visits[child[0]], -1).argmax()


class PlainMcts(Bot):
    def act(self, memory: np.ndarray, state: object, actions: np.ndarray) -> None:
        for row, agent in np.argwhere(self.game.status(state) == ACTING):
            seen = self.game.observe(state, [row], [agent])[0]
            memory[row] += np.uint64(1)
            actions[row, agent] = uct(seen[..., 0] - seen[..., 1], int(memory[row]) % 2**32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="+")
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    game = make_game("classic/connect_four_v3")
    rivals = {"random": load_bots("random", game), "plain MCTS": [PlainMcts(game, [0, 1])]}
    players = dict(rivals)
    for export in args.exports:
        players[f"{export}, network alone"] = load_bots(export, game, search=False)
        players[export] = load_bots(export, game)
    seat, seeds = np.arange(args.games) % 2, episode_seeds(args.seed, args.games)
    for name, player in players.items():
        for other, rival in rivals.items():
            scores = team_scores(game, [player, rival], np.c_[seat, 1 - seat], seeds, Bounds())
            own = scores[np.arange(args.games), seat]
            low, high = interval(own > 0, (0, 1))
            print(
                f"{name:<14} against {other:<11} wins {np.mean(own > 0):.3f} "
                f"({low:.3f} to {high:.3f})  draws {np.mean(own == 0):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
