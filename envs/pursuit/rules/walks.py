"""An attacker's walk as users write it, in nodes, and as it is played: a position for each time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.pursuit.rules.board import Board, exit_at, moved, node_ahead, steps_to_node
from covey.envs.pursuit.rules.scenario import Node, Streets

Walk = tuple[int, ...]  # positions from the attacker's start to an exit, or else to the horizon


def positions_of(board: Board, streets: Streets, walk: Sequence[Any]) -> Array:
    """(horizon + 1,) on a board of one map. A node that is named again is a wait of one step."""
    nodes = [streets.number(node, "the attacker's route node") for node in walk]
    if nodes[0] != board.starts[0, -1]:
        start = short_repr(streets.ids[board.starts[0, -1]])
        raise ValueError(f"the attacker's route must begin at attacker_start, {start}")
    positions = nodes[:1]
    for here, there in pairwise(nodes):
        if len(positions) > board.horizon:
            raise ValueError(f"the attacker's route is longer than the horizon, {board.horizon}")
        entered = board.moves[here][node_ahead(board, board.moves[here]) == there]
        if not len(entered):
            hop = f"{short_repr(streets.ids[here])} to {short_repr(streets.ids[there])}"
            raise ValueError(f"the attacker's route goes from {hop}, but no edge does")
        positions.append(int(entered[0]))
        while positions[-1] != there:
            positions.append(int(moved(board, positions[-1], 0)))
    return padded(board, positions[: board.horizon + 1])


def padded(board: Board, walk: Sequence[int]) -> Array:
    return np.pad(np.array(walk, np.int32), (0, board.horizon + 1 - len(walk)), mode="edge")


def trimmed(board: Board, positions: Array) -> Walk:
    """Up to its first exit."""
    on_exit = exit_at(board, positions) >= 0
    return tuple(positions[: on_exit.argmax() + 1 if on_exit.any() else None].tolist())


def nodes_of(board: Board, streets: Streets, walk: Walk) -> list[Node]:
    """On a board of one map. The inverse of `positions_of`."""
    positions = np.array(walk)
    named = (steps_to_node(board, positions) == 0) | (np.arange(len(walk)) == len(walk) - 1)
    return [streets.ids[node] for node in node_ahead(board, positions[named])]
