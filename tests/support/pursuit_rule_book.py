"""Pursuit as the manual states it, and its value by brute force. It shares no code with the game.

A position is (the node left, the node ahead, the steps to that). On a node n it is (n, n, 0).
"""

import functools
import itertools

import networkx as nx
import numpy as np
from scipy import optimize, sparse


def tiny_game(seed, **changes):
    """The options of a game of five or six nodes."""
    rng = np.random.default_rng(seed)
    size, longest = int(rng.integers(5, 7)), rng.choice([1, 2, 3, 3])
    graph = nx.gnp_random_graph(size, 0.15, seed=seed, directed=bool(rng.integers(2)))
    graph.add_edges_from([(0, 1), (0, 2), (1, 3), (2, 4), (4, 3)])
    for a, b in graph.edges:
        graph[a][b]["travel_time"] = int(rng.integers(1, longest + 1))
    exits = [[], [3, 4], [3, 4], [1, 2]][rng.integers(4)]
    nearest = min(nx.shortest_path_length(graph, 0, e, "travel_time") for e in exits or [0])
    return {
        "scenario": graph,
        "weight": "travel_time",
        "attacker_start": 0,
        "defender_starts": rng.integers(1, size, rng.choice([1, 1, 2])).tolist(),
        "exits": exits,
        "horizon": max(int(rng.integers(3, 5)), nearest),
        "capture_distance": int(rng.choice([0, 0, 0, 1, 2])),
        "attacker_sees": False,
    } | changes


class RuleBook:
    def __init__(self, options):
        vars(self).update(options)
        self.apart = dict(nx.all_pairs_dijkstra_path_length(self.scenario, weight="travel_time"))
        self.runner = self.attacker_start, self.attacker_start, 0
        self.posts = tuple((node, node, 0) for node in self.defender_starts)

    def moves(self, position):
        """In the order of the actions."""
        left, ahead, steps = position
        if steps:
            return [(left, ahead, steps - 1) if steps > 1 else (ahead, ahead, 0)]
        times = {to: data["travel_time"] for to, data in self.scenario[ahead].items()} | {ahead: 1}
        return [(ahead, to, t - 1) if t > 1 else (to, to, 0) for to, t in sorted(times.items())]

    def joint_moves(self, posts):
        return itertools.product(*map(self.moves, posts))

    def caught(self, posts, runner):
        if runner[2]:
            return any(post == runner or post[:2] == (runner[1], runner[0]) for post in posts)
        away = (steps + self.apart[ahead].get(runner[1], np.inf) for _, ahead, steps in posts)
        return min(away) <= self.capture_distance

    def winner(self, posts, runner, time):
        """After the attacker's move: 1 for the defenders, 0 for the attacker, or None."""
        if self.caught(posts, runner):
            return 1
        if not runner[2] and runner[1] in self.exits:
            return 0
        return None if time < self.horizon else int(bool(self.exits))

    def value(self):
        return self._minimax() if self.attacker_sees else self._linear_program()

    def _minimax(self):
        @functools.cache
        def wins(posts, runner, time):
            if time and (winner := self.winner(posts, runner, time)) is not None:
                return winner
            return any(
                self.caught(own, runner)
                or all(wins(own, to, time + 1) for to in self.moves(runner))
                for own in self.joint_moves(posts)
            )

        return float(wins(self.posts, self.runner, 0))

    def _linear_program(self):
        """Variable 0 is the best chance of any walk. The others are the chances that the attacker
        is still free after a history, and that the team then makes some joint move."""
        flows, walks, count = [], [], itertools.count(1)

        def follow(runner, time, arriving):
            leaving = {}
            for posts, sources in arriving.items():
                variables = [next(count) for _ in self.joint_moves(posts)]
                flows.append((variables, sources))
                for own, variable in zip(self.joint_moves(posts), variables, strict=True):
                    leaving.setdefault(own, []).append(variable)
            for to in self.moves(runner):
                winners = {own: self.winner(own, to, time + 1) for own in leaving}
                walks.append(
                    ([v for own in leaving if winners[own] == 0 for v in leaving[own]], [0])
                )
                if free := {own: leaving[own] for own in leaving if winners[own] is None}:
                    follow(to, time + 1, free)

        follow(self.runner, 0, {self.posts: []})
        size = next(count)

        def matrix(rows):
            signed = [
                (r, v, 1 - 2 * s) for r, row in enumerate(rows) for s in (0, 1) for v in row[s]
            ]
            at_row, at_column, signs = zip(*signed, strict=True)
            return sparse.csr_array((signs, (at_row, at_column)), (len(rows), size))

        limits = matrix(walks), np.zeros(len(walks)), matrix(flows), np.arange(len(flows)) == 0
        return 1 - optimize.linprog(np.arange(size) == 0, *limits).fun
