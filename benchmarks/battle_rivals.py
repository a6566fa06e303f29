"""Battle players against scripts that none of them trained with.

python benchmarks/battle_rivals.py [PLAYER...] [--rivals NAME...] [--games N] [--map-size N]

The player takes each side in turn. A game is won by kills. The scripts are for measuring only.
"""

import common  # noqa: F401  # isort: skip

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from covey.core.jit import Array, helper, kernel
from covey.envs import Bot, make_game
from covey.envs.swarm.players import Scripted
from covey.envs.swarm.state import ALIVE, EMPTY, Rules, State
from covey.evaluation.matches import Side, episode_seeds, play_sides
from covey.policies import PlayerSpec


class Formation(Bot):
    """Each unit strikes its weakest neighbour, or else moves to the best free cell of `costs`.

    So the ranks close wherever a unit falls. No two units are sent to one cell.
    """

    def __init__(self, game: Any, agents: Sequence[int]) -> None:
        super().__init__(game, agents)
        self.size = len(game.rules.walls)
        self.starts = game.rules.starts[self.agents]
        self.is_west = self.starts[:, 0].mean() < self.size / 2
        self.y, self.x = np.indices((self.size, self.size))
        #: From the map's edge behind the army.
        self.depth = self.x - 1 if self.is_west else self.size - 2 - self.x
        self.forms = np.array(self.costs(), np.float64)

    def costs(self) -> list[Array]:
        """The forms, of which each game draws one: how bad each cell (S, S) is to stand on."""
        raise NotImplementedError

    def act(self, memory: Array, state: State, actions: Array) -> None:
        forms = (memory % np.uint64(len(self.forms))).astype(np.int64)
        _hold(self.game.rules, state, self.agents, self.forms, forms, actions)


class Corner(Formation):
    """Packs into either corner of its own side, as a quarter disc, a square or a triangle."""

    def costs(self) -> list[Array]:
        return [
            (self.depth**power + along**power) ** (1 / power) + 1e-3 * np.hypot(self.depth, along)
            for along in (abs(self.y - 1.0), abs(self.size - 2.0 - self.y))
            for power in (2, 8, 1)
        ]


class FarCorner(Corner):
    """The same in a corner of the other side, which it must first fight its way to."""

    def costs(self) -> list[Array]:
        return [form[:, ::-1] for form in super().costs()]


class Wall(Formation):
    """Closes up into a wall two or three ranks deep, where it starts."""

    def outside(self, ranks: int) -> Array:
        """How far each cell is from the wall's ranks."""
        first = np.round(self.starts[:, 0].mean()) - 1
        return abs(self.x - np.clip(self.x, first, first + ranks - 1))

    def costs(self) -> list[Array]:
        """Those in the wall close towards its middle, and the rest go round to its ends."""
        along = abs(self.y - (self.size - 1) / 2) / self.size
        return [np.where(off > 0, off + 1 - along, along) for off in map(self.outside, (2, 3))]


class BackWall(Wall):
    """The same with its back to the map's edge, so that it cannot be taken from behind."""

    def outside(self, ranks: int) -> Array:
        return np.maximum(self.depth + 1 - ranks, 0)


class FocusFire(Scripted):
    """Advances as `scripted` does. The team shares out its blows, to kill as many as it can."""

    def act(self, memory: Array, state: State, actions: Array) -> None:
        super().act(memory, state, actions)
        _focus(self.game.rules, state, self.agents, actions)


@helper
def _neighbour(rules: Rules, state: State, world: int, agent: int, action: int) -> int:
    """The rival that a blow would hit, or -1."""
    unit, group = state.units[world, agent], rules.group_of[agent]
    x, y = unit.x + rules.effects[group, action, 0], unit.y + rules.effects[group, action, 1]
    other = state.grid[world, y, x]
    return other if other >= 0 and rules.group_of[other] != group else -1


@kernel
def _hold(
    rules: Rules, state: State, agents: Array, costs: Array, forms: Array, actions: Array
) -> None:
    group = rules.group_of[agents[0]]
    kind = rules.kinds[group]
    for world in range(len(actions)):
        units, grid, cost = state.units[world], state.grid[world].copy(), costs[forms[world]]
        for agent in agents:  # in the order in which they will move
            unit, best, least = units[agent], kind.moves // 2, np.inf
            for action in range(kind.moves, kind.actions if unit.died == ALIVE else 0):
                other = _neighbour(rules, state, world, agent, action)
                if other >= 0 and units[other].hp < least:
                    best, least = action, units[other].hp
            if unit.died == ALIVE and best < kind.moves:
                to_x, to_y = unit.x, unit.y
                for action in range(kind.moves):
                    x = unit.x + rules.effects[group, action, 0]
                    y = unit.y + rules.effects[group, action, 1]
                    free = min(x, y) >= 0 and max(x, y) < len(grid) and grid[y, x] == EMPTY
                    if free and cost[y, x] < cost[to_y, to_x]:
                        best, to_x, to_y = action, x, y
                grid[unit.y, unit.x] = EMPTY
                grid[to_y, to_x] = agent
            actions[world, agent, 0] = best


@kernel
def _focus(rules: Rules, state: State, agents: Array, actions: Array) -> None:
    """The rival that is nearest to death after all blows in reach gets them, and so on."""
    kind = rules.kinds[rules.group_of[agents[0]]]
    for world in range(len(actions)):
        units = state.units[world]
        free = np.array([units[agent].died == ALIVE for agent in agents])
        needed = np.array([int(unit.hp // kind.damage) + 1 for unit in units])
        while True:
            blows = np.zeros(len(units), np.int64)
            for agent in agents[free]:
                for action in range(kind.moves, kind.actions):
                    other = _neighbour(rules, state, world, agent, action)
                    if other >= 0 and needed[other] > 0:
                        blows[other] += 1
            if not blows.any():
                break
            left = np.maximum(needed - blows, 0) + needed / 100
            target = np.argmin(np.where(blows > 0, left, np.inf))
            for index, agent in enumerate(agents):
                for action in range(kind.moves, kind.actions if free[index] else 0):
                    hits = _neighbour(rules, state, world, agent, action) == target
                    if hits and needed[target] > 0:
                        actions[world, agent, 0], free[index] = action, False
                        needed[target] -= 1


RIVALS: dict[str, Any] = {
    "corner": Corner,
    "far_corner": FarCorner,
    "wall": Wall,
    "back_wall": BackWall,
    "focus_fire": FocusFire,
}


def battles(game: Any, player: PlayerSpec, rival: PlayerSpec, seeds: Array) -> tuple[Array, Array]:
    """The kills and the team returns (games, 2), with the player's first."""
    rows, sides = np.arange(len(seeds)), []
    for team in range(2):
        sides.append(Side(player.bots(game, team), rows[rows % 2 == team]))
        sides.append(Side(rival.bots(game, team), rows[rows % 2 != team]))
    found = play_sides(game, [side for side in sides if len(side.rows)], seeds)
    kills = np.column_stack([found.metrics[f"{team}_kills"] for team in game.teams])
    order = (rows[:, None] + np.arange(2)) % 2
    returns = found.scores[:, [0, -1]]
    return np.take_along_axis(kills, order, 1), np.take_along_axis(returns, order, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("players", nargs="*", default=["trained"])
    parser.add_argument("--rivals", nargs="+", default=[*RIVALS, "scripted"], help="or any players")
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--map-size", type=int, default=45)
    parser.add_argument("--max-cycles", type=int, default=300)
    given = parser.parse_args()
    torch.set_num_threads(1)
    game = make_game("Battle-v0", map_size=given.map_size, max_cycles=given.max_cycles)
    seeds, army = episode_seeds(given.seed, given.games), len(game.agents) // 2
    for name in given.players:
        print(f"{name:<24}  won drawn  lost  wiped out   kills  deaths  ahead in return")
        player = PlayerSpec(name).read(game)
        for rival in given.rivals:
            other = PlayerSpec(RIVALS.get(rival, rival)).read(game)
            kills, returns = battles(game, player, other, seeds)
            won, drawn, lost = ((np.sign(kills @ [1, -1]) == sign).sum() for sign in (1, 0, -1))
            print(
                f"  {rival:<22}{won:>5}{drawn:>6}{lost:>6}{(kills[:, 0] == army).sum():>11}"
                f"{kills[:, 0].mean():>8.1f}{kills[:, 1].mean():>8.1f}"
                f"{(returns[:, 0] > returns[:, 1]).sum():>17}",
                flush=True,
            )


if __name__ == "__main__":
    main()
