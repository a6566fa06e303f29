"""Halite-v0 as a Game."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, IdleBot, RandomBot
from covey.core.checks import checked_indices, within
from covey.core.choices import GONE, UnitRewards
from covey.core.game import ABSENT, ACTING, TERMINATED, Game, Group
from covey.core.jit import Array
from covey.core.options import unknown
from covey.envs.halite import boards, observations, orders, plans, rules
from covey.envs.halite.choices import LAYOUT, observe_choices
from covey.envs.halite.events import Event, events_of, new_logs
from covey.envs.halite.farmer.bot import Farmer
from covey.envs.halite.farmer.chase import sight_table
from covey.envs.halite.farmer.traits import TUNED
from covey.envs.halite.hunter import Hunter
from covey.envs.halite.miner import Miner
from covey.envs.halite.options import MAX_STEPS, HaliteOptions
from covey.envs.halite.pay import pay_of
from covey.envs.halite.plan_rewards import pay_for_plans
from covey.envs.halite.players import KeptApart, OneOf
from covey.envs.halite.rewards import KINDS as REWARDS
from covey.envs.halite.state import CHOICES, FAULT_NAMES, HOLD, State, allocate, rules_of
from covey.envs.halite.unit_rewards import pay_units
from covey.envs.wrappers.fixed_opponents import FixedOpponents

ID, GROUP = "Halite-v0", "players"
_PLAYERS: dict[str, Any] = {
    "idle": IdleBot,
    "random": RandomBot,
    "miner": Miner,
    "hunter": Hunter,
    "farmer": Farmer,
}
_MOST_HALITE = 1e15  # on a cell, on a ship or in a bank of a State from outside


def build(options: HaliteOptions) -> Game[Any]:
    if options.opponents is None:
        return Halite(options)
    open_seats = {name: value for name, value in options.given().items() if name != "opponents"}
    game, seats = Halite(HaliteOptions(**open_seats)), options.opponents
    names = [seats] if isinstance(seats, str) else seats
    for name in names.values() if isinstance(names, dict) else names:
        if name not in _PLAYERS:
            raise unknown("player in opponents", name, _PLAYERS)
    if isinstance(seats, list):
        rivals = range(1, options.players)
        return (
            FixedOpponents(game, [OneOf(game, rivals, seats)], options)
            if seats and rivals
            else game
        )
    if isinstance(seats, str):
        seats = dict.fromkeys(game.agents[1:], seats)
    held: dict[str, list[int]] = {}
    for seat, name in seats.items():
        if seat not in game.agents:
            raise unknown("seat in opponents", seat, game.agents)
        held.setdefault(name, []).append(game.agents.index(seat))
    bots = [game.make_bot(name, sorted(agents)) for name, agents in held.items()]
    return FixedOpponents(game, bots, options) if bots else game


class Halite(Game[State]):
    """The game with every seat open. An order that cannot be carried out is ignored."""

    masked = allows_illegal = simultaneous = perfect_information = True
    default_action = HOLD
    score_name = "reward"
    training_options, baseline = ("reward", "reward_scale", "pay", "opponents"), "miner"
    view_options = ("safe_moves", "observation")
    options: HaliteOptions

    def __init__(self, options: HaliteOptions) -> None:
        size, count = options.size, options.players
        self.rules, self.sight = rules_of(dict(options)), sight_table(size)
        space = spaces.Box(0, 1, (len(observations.PLANES), size, size), np.float32)
        agents = [f"player_{number}" for number in range(count)]
        network: dict[str, Any] = {"board": {}}
        if options.observation != "planes":
            layout = plans.PLANS if options.observation == "plans" else LAYOUT
            space = spaces.Box(-np.inf, np.inf, layout.shape, np.float32)
            network = {"choices": layout._asdict()}
        self.pay = pay_of(options.observation, options.pay)
        group = Group(GROUP, tuple(range(count)), space, CHOICES, size * size, network)
        teams = {agent: (number,) for number, agent in enumerate(agents)}
        super().__init__(ID, options, agents, [group], teams)
        self.state_space = spaces.Box(0, 1, (2 + 4 * count, size, size), np.float32)
        self.players = dict.fromkeys(_PLAYERS, (GROUP,))
        self._reward = REWARDS.index(options.reward)
        self.score_range = (-options.episode_steps - 1, np.inf)  # by the step of an elimination

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        return _PLAYERS[name](self, agents)

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        if self.options.safe_moves:
            return list(bots)
        return [KeptApart(self, b) if b.game.options.safe_moves else b for b in bots]

    def allocate(self, worlds: int) -> State:
        return allocate(worlds, self.options.players, self.options.size)

    def forfeit(self, state: State, world: int, player: int, reason: str) -> None:
        """Have `player` fail in the coming step, as an "ERROR", "INVALID" or "TIMEOUT".

        As on Kaggle, its units get no orders in that step, and are removed at the end of it.
        """
        if reason is None or reason not in FAULT_NAMES:
            raise unknown("reason to forfeit", reason, map(str, FAULT_NAMES[1:]))
        if ACTING in state.status[world]:
            state.players[world, player]["fault"] = FAULT_NAMES.index(reason)

    def step_with_events(self, state: State, actions: Any) -> list[list[Event]]:
        """`step`, returning what happened in each world in place of the rewards."""
        actions = self.checked_actions(state, actions)
        logs = new_logs(len(actions), self.units)
        self._advance(state, actions, np.zeros(actions.shape[:2]), logs)
        return [events_of(log) for log in logs]

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        if len(rows):
            boards.reset(self.options, state, rows, seeds)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        self._advance(state, actions, rewards, new_logs(len(actions), 0))
        if self.options.reward_scale != 1:
            rewards *= self.options.reward_scale

    def _advance(self, state: State, actions: Array, rewards: Array, logs: Array) -> None:
        if not self.options.safe_moves:
            rules.step(self.rules, state, actions, self._reward, rewards, logs)
            return
        safe, running = actions.copy(), ~self.over(state)
        orders.keep_apart(self.rules, state, np.arange(len(self.agents)), safe)
        rules.step(self.rules, state, safe, self._reward, rewards, logs)
        state.ignored[...] |= (safe != actions) & running[:, None, None]

    def _legal(self, state: State, out: Array) -> None:
        orders.legal(self.rules, state, out)

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        if self.options.observation == "choices":
            out.fill(0)
            observe_choices(self.rules, state, worlds, agents, out)
        elif self.options.observation == "plans":
            out.fill(0)
            plans.observe_plans(self.rules, self.sight, TUNED, state, worlds, agents, out)
        else:
            observations.observe(self.rules, state, worlds, agents, out.reshape(*out.shape[:2], -1))

    def unit_rewards(
        self, before: State, after: State, worlds: Array, agents: Array, actions: Array
    ) -> UnitRewards:
        worlds = checked_indices(worlds, min(len(before.status), len(after.status)), "world")
        agents = checked_indices(agents, len(self.agents), "agent")
        shape, actions = (len(agents), LAYOUT.units), np.ascontiguousarray(actions, np.int64)
        if actions.shape != (len(worlds), self.units) or len(agents) != len(worlds):
            raise ValueError("unit_rewards takes one world and one row of actions for each agent")
        if not within(actions, 0, CHOICES):
            raise ValueError(f"actions are out of range; give 0 to {CHOICES - 1}")
        priors, temperature = (
            np.zeros((*shape, LAYOUT.choices), np.float32),
            np.full(len(agents), self.pay.temperature * self.options.reward_scale),
        )
        out = UnitRewards(
            np.full(shape, GONE), np.zeros(shape), np.zeros(len(agents)), priors, temperature
        )
        pay_units(self.rules, self.pay, self._reward, before, after, worlds, agents, actions, out)
        if self.options.observation == "plans" and self.options.reward != "rank":
            pay_for_plans(
                self.rules, self.sight, TUNED, self.pay, before, worlds, agents, actions, out
            )
        out.rewards[...] *= self.options.reward_scale
        out.covered[...] *= self.options.reward_scale
        return out

    def global_state(self, state: State) -> Array:
        return observations.global_state(state, self.options.size)

    def render(self, state: State, world: int) -> Array:
        from covey.envs.halite.render import render

        return render(self.rules, state, world)

    def infos(self, state: State) -> dict[str, Array]:
        players = state.players
        return {"bank": players["bank"], "score": players["score"], "ignored": state.ignored}

    def metrics(self, state: State) -> dict[str, Array]:
        scores = state.players["score"]
        return {"first_seat_score": scores[:, 0].copy(), "best_score": scores.max(axis=1)}

    def scores(self, state: State, returns: Array) -> Array:
        return state.players["score"].copy()

    def _valid(self, state: State) -> bool:
        counts, players, cells = state.counts, state.players, self.units
        return (
            bool(np.isin(state.status, (ABSENT, ACTING, TERMINATED)).all())
            and within(counts["step"], 0, MAX_STEPS + 1)
            and within(counts["ships"], 0, cells + 1)
            and within(counts["yards"], 0, cells + 1)
            and within(players["fault"], 0, len(FAULT_NAMES))
            and within(state.ships["fate"], 0, 1)
            and all(
                within(amounts, 0, _MOST_HALITE)
                for amounts in (state.halite, players["bank"], state.ships["cargo"])
            )
            and all(self._units_fit(state, world) for world in range(len(counts)))
        )

    def _units_fit(self, state: State, world: int) -> bool:
        """Units are on the board, one of a kind to a cell, and no ship is on a rival's shipyard."""
        ships = state.ships[world, : state.counts["ships"][world]]
        yards = state.yards[world, : state.counts["yards"][world]]
        owner_at = dict(yards[["cell", "owner"]].tolist())
        return (
            all(
                within(units["cell"], 0, self.units)
                and within(units["owner"], 0, len(self.agents))
                and len(np.unique(units["cell"])) == len(units)
                for units in (ships, yards)
            )
            and bool((np.diff(ships["owner"]) >= 0).all())
            and all(owner_at.get(c, o) == o for c, o in ships[["cell", "owner"]].tolist())
        )
