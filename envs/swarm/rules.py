"""The rules: blows in random order, then healing and hunger, then moves, then rewards."""

from typing import Any

import numpy as np

from covey.core.game import ACTING, TERMINATED, TRUNCATED
from covey.core.jit import Array, helper, kernel
from covey.envs.swarm.grid import draw, fill, find_room, has_room, seeded
from covey.envs.swarm.state import ALIVE, EMPTY, JOINT_ATTACK, KILL, NO_ACTION, WALL, Rules, State

NOBODY = -1
#: From this size on, MAgent moves the units inside each upright strip before those at the seams.
STRIPED_SIZE, STRIPS, SEAM = 100, 8, 4
#: What an agent did in the step under way.
_DEED = np.dtype([("target", np.int32), ("killed", np.int32), ("turn", np.int32)])


@kernel
def reset(rules: Rules, state: State, rows: Array, seeds: Array) -> bool:
    """Returns whether every unit found room."""
    for index, world in enumerate(rows):
        grid = state.grid[world]
        for y in range(len(grid)):
            for x in range(len(grid)):
                grid[y, x] = rules.walls[y, x]
        state.rng[world], state.time[world] = seeded(seeds[index]), 0
        if not populate(rules, state.units[world], grid, state.rng, world):
            state.status[world] = TERMINATED
            return False
        state.status[world] = ACTING
    return True


@helper
def populate(rules: Rules, units: Array, grid: Array, rng: Array, world: int) -> bool:
    """Fixed starts come first, then random walls, then the other units group by group."""
    for kind in rules.kinds:
        for number in range(kind.first, kind.first + kind.placed):
            enter(kind, units, grid, number, rules.starts[number, 0], rules.starts[number, 1])
    for _ in range(rules.random_walls):
        x, y = find_room(grid, 1, rng, world)
        if x < 0:
            return False
        grid[y, x] = WALL
    for kind in rules.kinds:
        for number in range(kind.first + kind.placed, kind.stop):
            x, y = find_room(grid, kind.width, rng, world)
            if x < 0:
                return False
            enter(kind, units, grid, number, x, y)
    return True


@helper
def enter(kind: Any, units: Array, grid: Array, number: int, x: int, y: int) -> None:
    unit = units[number]
    unit.x, unit.y, unit.hp, unit.died, unit.action = x, y, kind.hp, ALIVE, NO_ACTION
    unit.kills, unit.reward, unit.reward_before = 0, 0, 0
    fill(grid, x, y, kind.width, number)


@kernel
def step(rules: Rules, state: State, actions: Array, rewards: Array) -> None:
    """`actions` is (W, A, 1) and `rewards` (W, A)."""
    agents = actions.shape[1]
    deeds, queue = np.empty(agents, _DEED), np.empty(agents, np.int32)
    wounds = np.zeros(len(rules.group_of), np.int32)
    for world in range(len(actions)):
        status, units, grid = state.status[world], state.units[world], state.grid[world]
        if not running(status):
            continue
        state.time[world] += 1
        now = state.time[world]
        attackers = take_orders(rules, units, actions[world], deeds, queue)
        shuffle(queue, attackers, state.rng, world)
        for place in range(attackers):
            strike(rules, units, grid, deeds, queue[place], now)
        wiped_out = heal_and_starve(rules, units, grid, now)
        for turn in range(0 if len(grid) >= STRIPED_SIZE else STRIPS, STRIPS + 1):
            move_in_turn(rules, units, grid, deeds, turn)
        for rule in rules.pay:
            pay(rules, rule, units, deeds, wounds)
        for agent in range(agents):
            if status[agent] == ACTING:
                rewards[world, agent] = units[agent].reward
                if wiped_out or units[agent].died != ALIVE:
                    status[agent] = TERMINATED
                elif now >= rules.max_cycles:
                    status[agent] = TRUNCATED


@helper
def running(status: Array) -> bool:
    for agent in range(len(status)):  # noqa: SIM110
        if status[agent] == ACTING:
            return True
    return False


@helper
def take_orders(rules: Rules, units: Array, actions: Array, deeds: Array, queue: Array) -> int:
    """Starts each reward, and gives each mover its turn. Returns how many attackers it queued."""
    attackers = 0
    for kind in rules.kinds:
        for number in range(kind.first, kind.stop):
            unit = units[number]
            if unit.died == ALIVE:
                unit.reward_before, unit.reward = unit.reward, kind.step_reward
            if number >= len(deeds):
                continue
            deeds[number].target = deeds[number].turn = NOBODY
            if unit.died == ALIVE:
                unit.action = actions[number, 0]
                if unit.action < kind.moves:
                    deeds[number].turn = strip_of(unit.x, len(rules.walls))
                else:
                    queue[attackers] = number
                    attackers += 1
    return attackers


@helper
def strip_of(x: int, size: int) -> int:
    if size < STRIPED_SIZE:
        return STRIPS
    width = (size + STRIPS - 1) // STRIPS
    return x // width if SEAM <= x % width <= width - SEAM else STRIPS


@helper
def shuffle(queue: Array, count: int, rng: Array, world: int) -> None:
    for place in range(count):
        other = draw(rng, world, place + 1)
        queue[place], queue[other] = queue[other], queue[place]


@helper
def strike(rules: Rules, units: Array, grid: Array, deeds: Array, number: int, now: int) -> None:
    unit, group = units[number], rules.group_of[number]
    if unit.died != ALIVE:
        return
    kind, bounty = rules.kinds[group], np.float32(0)
    x = unit.x + rules.effects[group, unit.action, 0]
    y = unit.y + rules.effects[group, unit.action, 1]
    target = grid[y, x] if min(x, y) >= 0 and max(x, y) < len(grid) else EMPTY
    if target >= 0 and (kind.attack_in_group or rules.group_of[target] != group):
        theirs = rules.kinds[rules.group_of[target]]
        killed = wound(theirs, units[target], grid, kind.damage, now)
        deeds[number].target, deeds[number].killed = target, killed
        if killed:
            unit.hp, bounty = min(unit.hp + theirs.kill_supply, kind.hp), theirs.kill_reward
            unit.kills += theirs.team != kind.team
    unit.reward += bounty + kind.attack_penalty


@helper
def wound(kind: Any, unit: Any, grid: Array, damage: float, now: int) -> bool:
    """Returns whether it died, which takes less than no hit points. Death resets its reward."""
    unit.hp -= damage
    if unit.hp < 0:
        unit.died, unit.reward = now, kind.dead_penalty
        fill(grid, unit.x, unit.y, kind.width, EMPTY)
    return unit.hp < 0


@helper
def heal_and_starve(rules: Rules, units: Array, grid: Array, now: int) -> bool:
    """Returns whether a group has no unit left, which ends the game."""
    wiped_out = False
    for kind in rules.kinds:
        left = 0
        for number in range(kind.first, kind.stop):
            unit = units[number]
            if unit.died != ALIVE:
                continue
            if kind.step_recover > 0:
                unit.hp = min(unit.hp + kind.step_recover, kind.hp)
            else:
                wound(kind, unit, grid, -kind.step_recover, now)
            left += unit.died == ALIVE
        wiped_out |= left == 0
    return wiped_out


@helper
def move_in_turn(rules: Rules, units: Array, grid: Array, deeds: Array, turn: int) -> None:
    """A unit jumps over anything, and stays where it is if it has no room to land."""
    for number in range(len(deeds)):
        if deeds[number].turn != turn or units[number].died != ALIVE:
            continue
        unit, group = units[number], rules.group_of[number]
        x = unit.x + rules.effects[group, unit.action, 0]
        y = unit.y + rules.effects[group, unit.action, 1]
        width = rules.kinds[group].width
        if has_room(grid, x, y, width, number):
            fill(grid, unit.x, unit.y, width, EMPTY)
            fill(grid, x, y, width, number)
            unit.x, unit.y = x, y


@helper
def pay(rules: Rules, rule: Any, units: Array, deeds: Array, wounds: Array) -> None:
    """`wounds` (N,) is scratch, and zero before and after."""
    by = rules.kinds[rule.by]
    for number in range(by.first, by.stop):
        if counts_for(rules, rule, deeds[number]):
            wounds[deeds[number].target] += 1
    for number in range(by.first, by.stop):
        if counts_for(rules, rule, deeds[number]):
            target = deeds[number].target
            times = np.float32(wounds[target] - 1 if rule.when == JOINT_ATTACK else 1)
            units[number].reward += times * rule.attacker
            units[target].reward += times * rule.target
    for number in range(by.first, by.stop):
        if deeds[number].target != NOBODY:
            wounds[deeds[number].target] = 0


@helper
def counts_for(rules: Rules, rule: Any, deed: Any) -> bool:
    if deed.target == NOBODY or rules.group_of[deed.target] != rule.against:
        return False
    return deed.killed == (rule.when == KILL)
