"""Which agents of a user's environment play together: as the user says, or the rewards show."""

import copy
import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covey.core.bots import RandomBot
from covey.core.game import Game, is_live
from covey.core.jit import Array
from covey.core.options import short_repr, unknown
from covey.core.worlds import Worlds
from covey.envs.external import known

#: The numbers of each team's agents, by its name.
Teams = dict[str, list[int]]

ALL, EACH = "all", "each"
_STEPS, _EPISODE_STEPS, _PAYING_STEPS = 3000, 1000, 200
_TOLERANCE = 1e-5  # of a step's largest reward; float32 rounds by less


class Division:
    """The teams of `game`, found when they are first read. `env` is an instance of it."""

    def __init__(self, game: Game[Any], env: Any, option: Any) -> None:
        self._game, self._metadata, agents = game, env.metadata.get("teams"), game.agents
        self._given = None if option is None else _parsed(option, agents)
        self._sides = known.sides_of(env, agents) if len(agents) > 1 else agents
        #: Whether they were read from the rewards, which must then go on to bear them out.
        self.by_rewards = False

    @functools.cached_property
    def _teams(self) -> Teams | str:
        """Or the message that asks for them."""
        game = self._game
        if self._given:
            return self._given
        if self._metadata is not None:
            try:
                return _parsed(self._metadata, game.agents)
            except ValueError as error:
                return f"the metadata of {game.id}: {error}"
        if self._sides:
            return _by_side(self._sides)
        try:
            twin = copy.copy(game)  # with environments of its own
        except ValueError:
            return self._asking("it cannot be duplicated to be tried out")
        self.by_rewards = bool(teams := _plain_teams(twin))
        return teams or self._asking("random play shows neither shared nor zero-sum rewards")

    def _asking(self, cause: str) -> str:
        return (
            f"covey cannot tell which agents of {self._game.id} play together, as {cause}; set "
            f"the option teams to {_forms(self._game.agents)}"
        )

    def require(self) -> None:
        """Where this is not called, unknown teams are single agents."""
        if isinstance(self._teams, str):
            raise ValueError(self._teams)

    @property
    def names(self) -> tuple[str, ...]:
        return self._game.agents if isinstance(self._teams, str) else tuple(self._teams)

    @functools.cached_property
    def team_of(self) -> Array:
        team_of = np.arange(len(self._game.agents))
        for number, members in enumerate(
            () if isinstance(self._teams, str) else self._teams.values()
        ):
            team_of[members] = number
        return team_of

    def confirm(self, rewards: Array, live: Array) -> None:
        """Skilled play may reach rewards (n, A) that random play never did."""
        if not _is_plain(self.team_of, rewards, live):
            raise ValueError(self._asking("its rewards are neither always shared nor zero-sum"))


def require_teams(game: Game[Any]) -> None:
    """Before anything is scored, searched or pooled: refuse a game whose teams are in doubt."""
    rules = game.full.unwrapped
    if isinstance(division := getattr(rules, "division", None), Division):
        division.require()
    elif len(rules.agents) > 1 and not rules._teams_settled:
        if 0 < len(teams := _plain_teams(rules) or {}) < len(rules.agents):
            raise ValueError(
                f"agents of {rules.id} share their rewards, and would be taken for rivals; pass "
                f"teams={short_repr(teams)} to Game.__init__, or a team for each if they are rivals"
            )
        rules._teams_settled = True


def _forms(agents: Sequence[str]) -> str:
    example = short_repr([list(agents[:-1][:2]), list(agents[-1:])])
    return f'"{ALL}" for one team, "{EACH}" if each agent plays for itself, or lists like {example}'


def _by_side(sides: Iterable[Hashable]) -> dict[Any, list[int]]:
    """`sides` has each agent's team."""
    teams = defaultdict(list)
    for agent, side in enumerate(sides):
        teams[side].append(agent)
    return dict(teams)


def _parsed(given: Any, agents: Sequence[str]) -> Teams:
    """From "all", "each", a list of lists of agents, or a dict of such lists by team."""
    if isinstance(given, str) and given in (ALL, EACH):
        return _named([range(len(agents))], agents) if given == ALL else _by_side(agents)
    lists = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(lists, list | tuple) or not all(
        isinstance(own, list | tuple) and own for own in lists
    ):
        raise ValueError(f"teams is {short_repr(given)}; give {_forms(agents)}")
    counts = Counter(str(agent) for own in lists for agent in own)
    numbers = {agent: number for number, agent in enumerate(agents)}
    if strangers := [agent for agent in counts if agent not in numbers]:
        raise unknown("agent in teams", strangers[0], agents)
    if wrong := [agent for agent in agents if counts[agent] != 1]:
        raise ValueError(
            f"teams names {short_repr(wrong[0])} {counts[wrong[0]]} times; name it once"
        )
    members = [sorted(numbers[str(agent)] for agent in own) for own in lists]
    if isinstance(given, Mapping):
        return dict(zip(map(str, given), members, strict=True))
    return _named(members, agents)


def _named(members: Sequence[Sequence[int]], agents: Sequence[str]) -> Teams:
    """After their agents, such as "red" for red_0 and red_1, or else by number."""

    def name(own: Sequence[int]) -> str:
        stems = {agents[agent].rpartition("_")[0] for agent in own}
        if len(own) == 1 or len(members) == 1:
            return agents[own[0]] if len(own) == 1 else ALL
        return min(stems) if len(stems) == 1 and all(stems) else "+".join(agents[a] for a in own)

    names = [*map(name, members)]
    if len(set(names)) < len(names) or max(map(len, names)) > max(*map(len, agents), 24):
        names = [f"team_{number}" for number in range(len(members))]
    return dict(zip(names, map(list, members), strict=True))


def _is_plain(team_of: Array, rewards: Array, live: Array) -> bool:
    """Whether in each step (n, A) live teammates get the same, and the teams' rewards cancel."""
    members = team_of[:, None] == np.arange(team_of.max() + 1)
    slack = _TOLERANCE * np.abs(rewards).max(axis=1, keepdims=True)
    means = (rewards * live) @ members / (live @ members.astype(float)).clip(min=1)
    if (np.abs(rewards - means[:, team_of]) * live > slack).any():
        return False
    sums = np.abs(np.c_[rewards.sum(axis=1), means.sum(axis=1)])
    return members.shape[1] == 1 or bool((sums <= slack).any(axis=1).all())


def _plain_teams(game: Game[Any]) -> Teams | None:
    """Those of a game whose rewards in random play are all shared, or all zero-sum."""
    rewards, live = _paying_steps(game)
    if not rewards.any(axis=0).all():
        return None
    team_of, slack = np.full(len(game.agents), -1), _TOLERANCE * np.abs(rewards).max(axis=1)
    while len(left := np.flatnonzero(team_of < 0)):
        first, both = rewards[:, left[:1]], live[:, left] & live[:, left[:1]]
        differs = (both & (np.abs(rewards[:, left] - first) > slack[:, None])).any(axis=0)
        shares = (both & (first != 0)).any(axis=0)
        team_of[[left[0], *left[shares & ~differs]]] = team_of.max() + 1
    if not _is_plain(team_of, rewards, live):
        return None
    return _named([*_by_side(team_of.tolist()).values()], game.agents)


def _paying_steps(game: Game[Any]) -> tuple[Array, Array]:
    """The rewards (n, A) of random steps that paid anything, and who was live in each."""
    worlds, bot = Worlds(game, 1, seed=0), RandomBot(game, range(len(game.agents)))
    rng, actions, steps = bot.allocate(1), game.blank_actions(1), []
    for _ in range(_STEPS):
        live = is_live(worlds.status())[0]
        bot.act(rng, worlds.state, actions)
        if (rewards := worlds.step(actions)[0][0]).any():
            steps.append((rewards, live))
        if len(steps) == _PAYING_STEPS:
            break
        if worlds.over[0] or worlds.lengths[0] == _EPISODE_STEPS:
            worlds.reset()
    table = np.reshape(steps, (len(steps), 2, len(game.agents)))
    return table[:, 0], table[:, 1] != 0
