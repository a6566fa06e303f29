"""covey's own small networks for inference, on `dense`'s kernels."""

from typing import Any, Protocol

import numpy as np
from torch import nn

from covey.core.jit import Array, helper, hot_helper, unlocked_kernel
from covey.policies.networks import dense as layers
from covey.policies.networks.dense import BLOCK, INPUTS, WIDTH, Dense, dense_of, dot, stages_of
from covey.policies.networks.encoders import NODE_WIDTH, ChoiceNetwork, FlatNetwork, GraphNetwork

#: The first layer is multiplied out for each node before every search, which must stay cheap.
_MOST_NODES = 1000
_index = np.uintp


class Compiled(Protocol):
    """A copy of a network as it was when this was made. Observations are flat float32 rows."""

    def features(self, seen: Array) -> Array: ...

    def logits(self, seen: Array, features: Array, legal: Array) -> Array:
        """Those of illegal choices may be any finite numbers."""


def can_compile(network: nn.Module) -> bool:
    """Only for exactly these classes, since a subclass may compute anything."""
    own: Any = network
    if type(network) is ChoiceNetwork and not own.context.start:  # not a table of units
        parts = [[own.trunk], [own.wishes], [own.scorer, own.head]]
    elif type(network) is FlatNetwork or (
        type(network) is GraphNetwork and own.nodes <= _MOST_NODES
    ):
        parts = [[own.trunk], [own.head]]
    else:
        return False
    return all(stages_of(*modules) for modules in parts)


def compiled(network: Any) -> Compiled:
    kinds: dict[type, Any] = {FlatNetwork: _Flat, GraphNetwork: _Graph, ChoiceNetwork: _Choices}
    return kinds[type(network)](network)


class _Flat:
    def __init__(self, network: Any) -> None:
        self.features, self._head = dense_of(network.trunk), dense_of(network.head)

    def logits(self, seen: Array, features: Array, legal: Array) -> Array:
        return self._head(features)


class _Graph:
    def __init__(self, network: Any) -> None:
        self._places = network.embedding.weight.detach().numpy().copy()
        self._columns, self._context = np.array(network.embedded), network.context
        matrix, split = (
            network.trunk[0].weight.detach().numpy().T,
            self._columns.size * self._places.shape[1],
        )
        # A node's part in the first layer is one row to look up, in place of its embedding's many.
        by_node = self._places @ matrix[:split].reshape(len(self._columns), -1, matrix.shape[1])
        self._trunk = dense_of(network.trunk, first=np.concatenate([matrix[split:], *by_node]))
        self._head, self._signal = dense_of(network.head), network.signal.start
        gates = network.gates
        self._gates = (
            np.zeros((0, 0), np.float32) if gates is None else gates.detach().numpy().copy()
        )

    def features(self, seen: Array) -> Array:
        columns = self._context.start, self._context.stop, self._signal, len(self._places)
        found = _graph_features(self._trunk, seen, self._columns, self._gates, *columns)
        return found[:, : self._trunk.outputs]

    def logits(self, seen: Array, features: Array, legal: Array) -> Array:
        return _graph_logits(
            seen, self._context.stop, self._places, self._head.padded(features), legal
        )


@hot_helper
def _node(code: np.float32, rows: int) -> int:
    scaled = code * np.float32(rows - 1) + np.float32(0.5)
    return int(min(float(scaled), rows - 1)) if scaled > 0 else 0


@unlocked_kernel
def _graph_features(
    trunk: Dense,
    seen: Array,
    columns: Array,
    gates: Array,
    start: int,
    stop: int,
    signal: int,
    nodes: int,
) -> Array:
    out = np.empty((len(seen), trunk.layers[-1, WIDTH]), np.float32)
    scratch, width = layers.new_scratch(trunk), trunk.layers[0, WIDTH]
    firsts, gate = np.empty((BLOCK, width), np.float32), np.empty(gates.shape[1], np.float32)
    by_node = trunk.weights[(stop - start) * width :]
    for begin in range(0, len(seen), BLOCK):
        block, ends = seen[begin : begin + BLOCK], out[begin : begin + BLOCK]
        hidden = (firsts if len(trunk.layers) > 1 else ends)[: len(block)]
        layers.multiply(trunk, 0, block, start, stop - start, hidden)
        _add_nodes(block, columns, nodes, by_node, hidden)
        _rescale(block, signal, gates, gate, hidden)
        layers.activate(trunk, 0, hidden)
        layers.run_block(trunk, 1, hidden, scratch, ends)
    return out


@helper
def _add_nodes(seen: Array, columns: Array, nodes: int, by_node: Array, hidden: Array) -> None:
    for i in range(len(seen)):
        own = hidden[i]
        for number, column in enumerate(columns):
            added = by_node[(number * nodes + _node(seen[i, column], nodes)) * len(own) :]
            for unit in range(len(own)):
                own[unit] += added[unit]


@helper
def _rescale(seen: Array, signal: int, gates: Array, gate: Array, hidden: Array) -> None:
    for i in range(len(seen) if len(gates) else 0):
        # Rows side by side are mostly one world's defenders, who share a signal.
        same = i > 0
        for column in range(signal, signal + len(gates)):
            same = same and seen[i, column] == seen[i - 1, column]
        for number in range(0 if same else len(gates)):
            factor, gains = seen[i, signal + number], gates[number]
            for unit in range(len(gate)):
                gate[unit] = (gate[unit] if number else np.float32(0)) + factor * gains[unit]
        own = hidden[i]
        for unit in range(len(gate)):
            own[unit] *= gate[unit]


@unlocked_kernel
def _graph_logits(seen: Array, start: int, places: Array, wishes: Array, legal: Array) -> Array:
    out = np.zeros(legal.shape, np.float32)
    _score_moves(seen, start, places, wishes, legal, out)
    return out


@helper
def _score_moves(
    seen: Array, start: int, places: Array, wishes: Array, legal: Array, out: Array
) -> None:
    traits = (seen.shape[1] - start) // legal.shape[1]
    for i in range(len(seen)):
        row, own = seen[i], wishes[i]
        for move in range(legal.shape[1]):
            if legal[i, move]:
                by_place = dot(places[_node(row[move], len(places))], own, 0, NODE_WIDTH)
                out[i, move] = by_place + dot(own[NODE_WIDTH:], row, start + move * traits, traits)


class _Choices:
    def __init__(self, network: Any) -> None:
        self._trunk, self._wishes = dense_of(network.trunk), dense_of(network.wishes)
        self._scorer, self._context = dense_of(network.scorer, network.head), network.context

    def features(self, seen: Array) -> Array:
        return self._trunk(seen[:, self._context])

    def logits(self, seen: Array, features: Array, legal: Array) -> Array:
        wishes = np.ascontiguousarray(self._wishes(features))
        return _choice_logits(self._scorer, seen, self._context.stop, wishes, legal)


@unlocked_kernel
def _choice_logits(scorer: Dense, seen: Array, start: int, wishes: Array, legal: Array) -> Array:
    out, size, width = (
        np.zeros(legal.shape, np.float32),
        scorer.layers[0, INPUTS],
        scorer.layers[0, WIDTH],
    )
    scratch, all_traits = layers.new_scratch(scorer), np.empty((BLOCK, size), np.float32)
    firsts, scores = (
        np.empty((BLOCK, width), np.float32),
        np.empty((BLOCK, layers.LANES), np.float32),
    )
    rows, choices = np.nonzero(legal)
    for begin in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - begin)
        traits, hidden = all_traits[:count], firsts[:count]
        for at in range(count):
            row, first = _index(rows[begin + at]), _index(start + choices[begin + at] * size)
            for column in range(_index(size)):
                traits[at, column] = seen[row, first + column]
        layers.multiply(scorer, 0, traits, 0, size, hidden)
        for at in range(count):
            row = _index(rows[begin + at])
            for unit in range(wishes.shape[1]):
                hidden[at, unit] += wishes[row, unit]
        layers.activate(scorer, 0, hidden)
        layers.run_block(scorer, 1, hidden, scratch, scores[:count])
        for at in range(count):
            out[rows[begin + at], choices[begin + at]] = scores[at, 0]
    return out
