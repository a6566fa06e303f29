"""MAgent2's six games as tables."""

import itertools
import math
from collections.abc import Container, Iterable
from typing import Any

from covey.envs.swarm import options as by_game
from covey.envs.swarm.table import Reward, Scenario, Squad, read_scenario

Cell = tuple[int, int]
KILL_REWARD = 5
_FRONT = 3  # cells between each army and the middle of the map


def adversarial_pursuit(options: by_game.AdversarialPursuitOptions) -> Scenario:
    area, penalty = options.map_size**2, options.tag_penalty
    predators = Squad(
        name="predator",
        count=int(area * 0.0125),
        width=2,
        view_range=5,
        attack_range=2,
        attack_penalty=penalty,
    )
    return Scenario(
        size=options.map_size,
        groups=[predators, Squad(name="prey", count=int(area * 0.025), speed=1.5, view_range=4)],
        random_walls=int(area * 0.03),
        rewards=[Reward(when="attack", by="predator", against="prey", attacker=1, target=-1)],
        reward_range=_extremes(1, -4, penalty),
    )


def battle(options: by_game.BattleOptions) -> Scenario:
    size = options.map_size
    left, right = (_free(size, army) for army in _armies(size, _ranks(size)))
    return _two_armies(options, left, right[: len(left)], [])


def battlefield(options: by_game.BattlefieldOptions) -> Scenario:
    size, middle = options.map_size, options.map_size // 2
    west = [*range(10, 45), *range(50, middle + 25)]
    east = [*range(middle - 25, size - 50), *range(size - 45, size - 10)]
    walls = [(middle - x, y) for x in (4, 5) for y in west]
    walls = _free(size, walls + [(middle + x, y) for x in (4, 5) for y in east])
    left, right = (_free(size, army, set(walls)) for army in _armies(size, 4))
    return _two_armies(options, left, right, walls)


def combined_arms(options: by_game.CombinedArmsOptions) -> Scenario:
    size, ranks = options.map_size, _ranks(options.map_size)
    left, right = _armies(size, ranks)
    shift = max(1 - left[0][0], 0)  # on a small map the left army starts at the wall
    left = [(x + shift, y) for x, y in left if x + shift < size // 2 - _FRONT]
    arms: dict[str, dict[str, Any]] = {
        "melee": {"hp": 10, "speed": 1, "attack_range": 1},
        "ranged": {"hp": 3, "speed": 2, "attack_range": 2},
    }
    groups = [
        Squad(
            name=team + arm,
            team=team,
            cells=[(x, y) for x, y in army if (x - army[0][0]) // 2 % 2 == turn],
            attack_in_group=True,
            **_soldier(options) | traits,
        )
        for team, army in (("red", left), ("blue", _free(size, right)[: len(left)]))
        for turn, (arm, traits) in enumerate(arms.items())
    ]
    foes = [(a.name, b.name) for a, b in itertools.permutations(groups, 2) if a.team != b.team]
    wound = options.attack_opponent_reward
    rewards = [Reward(when="attack", by=a, against=b, attacker=wound) for a, b in foes]
    rewards += [Reward(when="kill", by=a, against=b, attacker=KILL_REWARD) for a, b in foes]
    return Scenario(size=size, groups=groups, rewards=rewards, reward_range=_in_battle(options))


def gather(options: by_game.GatherOptions) -> Scenario:
    size = options.map_size
    start = _free(size, _rings(size, (size * 0.9, 3), (size * 0.8, 4), (size * 0.7, 6)))
    outer = [(0.65, 10), (0.6, 10), (0.55, 10), (0.5, 4), (0.45, 3), (0.4, 1)]
    rings = [(size * share, gap) for share, gap in outer]
    rings += [(size * 0.3 - less, 1) for less in (0, 2, 4, 6)]
    field = size * 53 // 200  # of blocks of four, in the middle
    lines = [size // 2 - field // 2 + line for line in range(field) if line % 4 > 1]
    food = _rings(size, *rings) + [(x, y) for y in lines for x in lines]
    terms = options.model_dump(include={"step_reward", "attack_penalty", "dead_penalty"})
    traits = {"hp": 3, "speed": 3, "view_range": 7, "attack_range": 1, "damage": 6} | terms
    bite, places = options.attack_food_reward, _free(size, food, set(start))
    return Scenario(
        size=size,
        groups=[
            Squad(name="food", passive=True, cells=places, hp=25, speed=0, kill_reward=KILL_REWARD),
            Squad(name="omnivore", cells=start, attack_in_group=True, **traits),
        ],
        rewards=[Reward(when="attack", by="omnivore", against="food", attacker=bite)],
        id_bits=0,
        reward_range=_extremes(KILL_REWARD, bite, *terms.values()),
    )


def tiger_deer(options: by_game.TigerDeerOptions) -> Scenario:
    area, hunger, wound = options.map_size**2, options.tiger_step_recover, options.deer_attacked
    deer: dict[str, Any] = {"hp": 5, "step_recover": 0.2, "kill_supply": 8, "dead_penalty": -1}
    tiger: dict[str, Any] = {"hp": 10, "view_range": 4, "attack_range": 1, "damage": 1}
    return Scenario(
        size=options.map_size,
        groups=[
            Squad(name="deer", count=int(area * 0.05), **deer),
            Squad(name="tiger", count=int(area * 0.01), step_recover=hunger, **tiger),
        ],
        random_walls=int(area * 0.04),
        rewards=[
            Reward(when="joint_attack", by="tiger", against="deer", attacker=1),
            Reward(when="attack", by="tiger", against="deer", target=wound),
        ],
        reward_range=_extremes(1, -1, hunger, wound),
    )


def custom(options: by_game.CustomOptions) -> Scenario:
    """The user's table, or else wolves and sheep."""
    if options.scenario is not None:
        return read_scenario(options.scenario)
    return Scenario(
        size=16,
        groups=[
            Squad(name="wolf", count=3, hp=4, speed=2, view_range=4, attack_range=1.5, damage=1),
            Squad(name="sheep", count=6, hp=2, speed=1.5, view_range=3, dead_penalty=-1),
        ],
        random_walls=8,
        rewards=[Reward(when="kill", by="wolf", against="sheep", attacker=1)],
    )


def _soldier(options: by_game.BattleOptions) -> dict[str, Any]:
    terms = options.model_dump(include={"step_reward", "dead_penalty", "attack_penalty"})
    return {"view_range": 6, "damage": 2, "step_recover": 0.1} | terms


def _two_armies(
    options: by_game.BattleOptions, left: list[Cell], right: list[Cell], walls: list[Cell]
) -> Scenario:
    traits = {"hp": 10, "speed": 2, "attack_range": 1.5, "kill_reward": KILL_REWARD}
    wound, soldier = options.attack_opponent_reward, _soldier(options) | traits
    return Scenario(
        size=options.map_size,
        groups=[
            Squad(name="red", cells=left, **soldier),
            Squad(name="blue", cells=right, **soldier),
        ],
        walls=walls,
        rewards=[
            Reward(when="attack", by=by, against=against, attacker=wound)
            for by, against in itertools.permutations(("red", "blue"))
        ],
        reward_range=_in_battle(options),
    )


def _ranks(size: int) -> int:
    return int(math.sqrt(size * size * 0.04))


def _armies(size: int, ranks: int) -> list[list[Cell]]:
    """Two squares that face each other, with a unit on every other cell, column by column."""
    steps, top = range(0, 2 * ranks, 2), size // 2 - ranks
    lefts = size // 2 - _FRONT - 2 * ranks, size // 2 + _FRONT
    return [[(left + x, top + y) for x in steps for y in steps] for left in lefts]


def _rings(size: int, *rings: tuple[float, int]) -> list[Cell]:
    """Outlines of squares round the middle, each given by its side and the gap between cells."""
    cells = []
    for side, gap in rings:
        ends = size // 2 - int(side) // 2, size // 2 + int(side) // 2
        along = range(ends[0], ends[1] + 1, gap)
        cells += [(x, y) for x in along for y in ends] + [(x, y) for y in along for x in ends]
    return cells


def _free(size: int, cells: Iterable[Cell], taken: Container[Cell] = ()) -> list[Cell]:
    """Each of `cells` once, if it is inside the walls and not `taken`."""
    return [c for c in dict.fromkeys(cells) if min(c) > 0 and max(c) < size - 1 and c not in taken]


def _in_battle(options: by_game.BattleOptions) -> tuple[float, float]:
    terms = options.step_reward, options.dead_penalty, options.attack_penalty
    return _extremes(KILL_REWARD, *terms, options.attack_opponent_reward)


def _extremes(*terms: float) -> tuple[float, float]:
    return sum(min(term, 0) for term in terms), sum(max(term, 0) for term in terms)
