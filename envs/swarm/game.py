"""Any scenario as a Game."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, IdleBot, RandomBot
from covey.core.checks import within
from covey.core.game import ABSENT, ACTING, TERMINATED, TRUNCATED, Game, Group
from covey.core.jit import Array
from covey.core.options import unknown
from covey.core.state_ops import take_rows
from covey.envs.swarm import choices, hidden, observations, rules, scenarios, scouting, team_choices
from covey.envs.swarm import options as by_game
from covey.envs.swarm.options import MAX_CYCLES, SwarmOptions
from covey.envs.swarm.players import Scripted
from covey.envs.swarm.state import ALIVE, NO_ACTION, WALL, State, allocate, rules_of, teams_of
from covey.envs.swarm.table import Scenario
from covey.envs.wrappers.fixed_opponents import FixedOpponents

_GAMES: dict[type, tuple[str, Callable[[Any], Scenario]]] = {
    by_game.AdversarialPursuitOptions: ("AdversarialPursuit-v0", scenarios.adversarial_pursuit),
    by_game.BattleOptions: ("Battle-v0", scenarios.battle),
    by_game.BattlefieldOptions: ("Battlefield-v0", scenarios.battlefield),
    by_game.CombinedArmsOptions: ("CombinedArms-v0", scenarios.combined_arms),
    by_game.GatherOptions: ("Gather-v0", scenarios.gather),
    by_game.TigerDeerOptions: ("TigerDeer-v0", scenarios.tiger_deer),
    by_game.CustomOptions: ("Swarm-v0", scenarios.custom),
}
_PLAYERS: dict[str, Any] = {"idle": IdleBot, "random": RandomBot, "scripted": Scripted}
_FEATURES: dict[str, Any] = {"choices": choices, "team_choices": team_choices}
_WIDTHS = {"fcnet_hiddens": [32], "choice_hiddens": [16]}  # of the network for choices
_MOST_NUMBERS = 2**30  # in `state()`, and in one world's observations


def build(options: SwarmOptions) -> Game[Any]:
    id, table_of = _GAMES[type(options)]
    scenario, given = table_of(options), options.given()
    if given.get("scenario") is not None:
        given["scenario"] = scenario  # in place of a file's name
    open_seats = {name: value for name, value in given.items() if name != "opponents"}
    game, held = Swarm(id, type(options)(**open_seats), scenario), options.opponents or {}
    if isinstance(held, str):
        if len(game.teams) == 1:
            raise ValueError(f"{id} has one team, and so no opponents; leave that option out")
        held = dict.fromkeys(game.teams[1:], held)
    for team, name in held.items():
        if team not in game.teams:
            raise unknown("team in opponents", team, game.teams)
        if name not in _PLAYERS:
            raise unknown("player in opponents", name, _PLAYERS)
    seats = [(game.teams[game.team_of[group.agents[0]]], group.agents) for group in game.groups]
    bots = [game.make_bot(held[team], agents) for team, agents in seats if team in held]
    return FixedOpponents(game, bots, type(options)(**given)) if bots else game


class Swarm(Game[State]):
    """The game with every seat open. Any action may be taken, and a missing one is staying put."""

    allows_illegal = simultaneous = True
    _mixes_groups = True  # `_observe` takes agents of all groups whose views have one shape
    score_name = "team return"
    training_options = (
        *("opponents", "step_reward", "dead_penalty", "attack_penalty", "attack_opponent_reward"),
        *("attack_food_reward", "tag_penalty", "deer_attacked", "search_reward"),
    )
    baseline = "scripted"
    view_options = ("minimap_mode", "extra_features", "observation")
    options: SwarmOptions

    def __init__(self, id: str, options: SwarmOptions, scenario: Scenario) -> None:
        self.scenario, self.rules = scenario, rules_of(scenario, options)
        if observations.count_numbers(self.rules) > _MOST_NUMBERS:
            raise ValueError(
                f"one world's observations would pass the limit of {_MOST_NUMBERS // 2**28} GB; "
                "use a smaller map, or no extra_features"
            )
        bounds = scenario.reward_range or (-np.inf, np.inf)
        network: dict[str, Any] = {"view_channels": observations.view_channels(self.rules)}
        self.masked = options.observation != "view"
        self._bearings = choices.bearings_of(self.rules)
        self._search_reward = getattr(options, "search_reward", 0)
        agents: list[str] = []
        groups: list[Group] = []
        teams: dict[str, list[int]] = {team: [] for team in teams_of(scenario)}
        for squad, kind in zip(scenario.groups, self.rules.kinds, strict=True):
            if not squad.passive:
                own = tuple(range(kind["first"], kind["stop"]))
                space = observations.observation_space(self.rules, kind, bounds)
                if self.masked:
                    layout = _FEATURES[options.observation].layout_of(kind)
                    space = spaces.Box(-np.inf, np.inf, layout.shape, np.float32)
                    network = {"choices": layout._asdict(), "usual_widths": _WIDTHS}
                groups.append(Group(squad.name, own, space, int(kind["actions"]), network=network))
                agents += [f"{squad.name}_{number}" for number in range(squad.size)]
                teams[squad.team or squad.name] += own
        super().__init__(id, options, agents, groups, teams)
        self.state_space = observations.state_space(self.rules, bounds)
        self.players = dict.fromkeys(_PLAYERS, tuple(group.name for group in groups))
        self._kinds = self.rules.kinds[self.rules.group_of]
        self.default_action = self._kinds["moves"][: len(agents), None] // 2
        # Scores can be set against each other only if the teams are made up alike.
        placing = {"name", "team", "cells", "count"}
        traits = [(g.team or g.name, g.model_dump(exclude=placing)) for g in scenario.groups]
        armies = [[unit for name, unit in traits if name == team] for team in teams]
        self.scored_alone = any(army != armies[0] for army in armies)

    @property
    def fingerprint(self) -> str:
        """A policy plays on any map, as long as its units see and act alike."""
        if self.id != "Swarm-v0":
            return self.id
        traits = {"name", "passive", "width", "speed", "view_range", "attack_range"}
        senses = [group.model_dump_json(include=traits) for group in self.scenario.groups]
        return f"{self.id} with units {hashlib.sha256(repr(senses).encode()).hexdigest()[:8]}"

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        return _PLAYERS[name](self, agents)

    def allocate(self, worlds: int) -> State:
        return allocate(self.rules, worlds, len(self.agents))

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        if not rules.reset(self.rules, state, rows, seeds):
            raise ValueError(
                "a wide unit found no room on the map; use a larger one, or fewer walls"
            )

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        pay = self._search_reward
        progress = scouting.progress(self.rules, self._bearings, state, actions) if pay else None
        rules.step(self.rules, state, actions, rewards)
        if progress is not None:
            rewards += pay * progress

    def _legal(self, state: State, out: Array) -> None:
        if self.masked:
            choices.offered(self.rules, state, out)
        else:
            out[:, :, 0] = np.arange(self.choices) < self._limits[:, None]

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        if features := _FEATURES.get(self.options.observation):
            out.fill(0)
            features.observe_choices(self.rules, self._bearings, state, worlds, agents, out)
        else:
            observations.observe(self.rules, state, worlds, agents, out.reshape(*out.shape[:2], -1))

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        true, done = take_rows(state, np.arange(len(seeds))), np.zeros(len(seeds), np.bool_)
        hidden.redraw(self.rules, state, self.teams.index(team), seeds, done)
        # Where the unseen cells are too crowded to fill again, little was hidden.
        state.units[~done], state.grid[~done] = true.units[~done], true.grid[~done]

    def global_state(self, state: State) -> Array:
        out = np.zeros((len(state.time), *self.state_space.shape), np.float32)
        observations.global_state(self.rules, state, out)
        return out

    def render(self, state: State, world: int) -> Array:
        from covey.envs.swarm.render import render

        return render(self.rules, state, world, [group.name for group in self.scenario.groups])

    def metrics(self, state: State) -> dict[str, Array]:
        """Kills are of other teams' units and of passive ones."""
        members = [state.units[:, self._kinds["team"] == t] for t in range(len(self.teams))]
        kills = np.array([units["kills"].sum(axis=1) for units in members])
        figures: dict[str, Array] = {}
        if not any(g.damage or g.step_recover < 0 for g in self.scenario.groups):
            return figures  # nobody can die
        for number, (team, units) in enumerate(zip(self.teams, members, strict=True)):
            figures[f"{team}_kills"] = kills[number]
            figures[f"{team}_deaths"] = (units["died"] != ALIVE).sum(axis=1)
            if len(self.teams) > 1 and not self.scored_alone:
                figures[f"{team}_most_kills"] = (kills >= kills[number]).sum(axis=0) == 1
        return figures

    def _valid(self, state: State) -> bool:
        units, kinds = state.units, self._kinds
        corners = np.stack([units["x"], units["y"]])
        return (
            bool(np.isin(state.status, (ABSENT, ACTING, TERMINATED, TRUNCATED)).all())
            and within(state.time, 0, MAX_CYCLES + 1)
            and within(state.rng, 1, ALIVE)
            and within(state.grid, WALL, len(kinds))
            and within(corners, 0, len(self.rules.walls) - kinds["width"] + 1)
            and within(units["action"], NO_ACTION, kinds["actions"])
        )
