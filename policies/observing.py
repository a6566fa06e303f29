"""Bots that can act on the observations that they are handed, in place of the game's own."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import short_repr

OBSERVATION, MASK = "observation", "action_mask"


class CallerObservations(NamedTuple):
    """What a caller gave to `player.act`, by agent."""

    observations: Mapping[str, Any]
    infos: Mapping[str, Any]

    def view(self, agent: str) -> Any:
        seen = self.observations[agent]
        return seen.get(OBSERVATION, seen) if isinstance(seen, Mapping) else seen

    def masks(self, agent: str) -> list[Any]:
        """The mask in its observation and the one in its info, where there are such."""
        holders = self.observations.get(agent), self.infos.get(agent)
        return [own[MASK] for own in holders if isinstance(own, Mapping) and MASK in own]

    def acting(self, game: Game[Any], state: Any, agents: Array) -> list[int]:
        """Those of `agents` that have an observation here, and must act."""
        acting = agents[game.status(state)[0, agents] == ACTING].tolist()
        return [agent for agent in acting if game.agents[agent] in self.observations]

    def views(self, game: Game[Any], agents: list[int]) -> Array:
        """The observations of agents of one group, as `game.observe` would shape them."""
        space = game.groups[game.group_of[agents[0]]].observation_space
        views = []
        for name in (game.agents[agent] for agent in agents):
            view = np.asarray(self.view(name))
            if view.dtype == object or view.shape not in (space.shape, (space.low.size,)):
                raise ValueError(
                    f"the observation of {name} has shape {view.shape}, but the player takes "
                    f"{space.shape}; play it behind the wrappers that it was trained behind"
                )
            views.append(view.reshape(space.shape))
        stacked = np.stack(views)
        # Noise on an image of bytes makes fractions, which a cast back would lose.
        return stacked if stacked.dtype == space.dtype else stacked.astype(np.float32)

    def legal(self, game: Game[Any], state: Any, agents: list[int]) -> Array:
        """The masks (len(agents), U, K) of one group. The game's stands in where none is handed."""
        group = game.groups[game.group_of[agents[0]]]
        legal = game.legal(state)[0, agents, : group.units, : group.choices]
        for own, name in zip(legal, (game.agents[agent] for agent in agents), strict=True):
            if masks := [np.ravel(mask) for mask in self.masks(name)]:
                if any(mask.size != own.size for mask in masks):
                    raise ValueError(f"the mask of {name} has the wrong size; give {own.shape}")
                own[...] = np.all(masks, axis=0).reshape(own.shape)
                if not own.any(axis=1).all():
                    raise ValueError(f"the mask of {name} allows no action; allow one at least")
        return legal

    def first_changed(self, game: Game[Any], state: Any, agents: list[int]) -> str | None:
        """An agent, among some of one group, whose observation or mask is not the game's own."""
        given = [agent for agent in agents if self.observations[game.agents[agent]] is not None]
        views = game.observe(state, [0] * len(given), given) if given else ()
        for agent, own in zip(given, views, strict=True):
            seen = np.asarray(self.view(game.agents[agent]))
            if seen.dtype.kind not in "biuf" or not np.array_equal(
                seen.astype(np.float32).ravel(), own.astype(np.float32).ravel(), equal_nan=True
            ):
                return game.agents[agent]
        changed = self.legal(game, state, agents) != CallerObservations({}, {}).legal(
            game, state, agents
        )
        return next((game.agents[agents[at]] for at in np.nonzero(changed)[0]), None)


def by_agent(
    observations: Any, infos: Any, names: Collection[Any], turn: Any
) -> tuple[CallerObservations, bool]:
    """What `player.act` was given, and whether it was by agent. If not, it is for `turn`."""
    keys, known = set(observations) if isinstance(observations, Mapping) else None, set(names)
    # One observation may itself be a dict, with the key "agent" among others.
    if keys is not None and (keys <= known or (turn is None and keys & known)):
        if not isinstance(infos, Mapping | None):
            raise ValueError(f"infos are {short_repr(infos)}; give a dict by agent")
        return CallerObservations(observations, infos or {}), True
    if turn is None:
        raise ValueError(f"give a dict of observations by agent, from {short_repr(list(names))}")
    return CallerObservations({turn: observations}, {} if infos is None else {turn: infos}), False


def changed_observation(agent: Any, network: bool = False) -> ValueError:
    """The error of a player that cannot act on what it was handed."""
    cause, remedy = "reads the game's state", "or play a network, with no search and no guard"
    if network:
        cause, remedy = "observes in another way", "or make the game as it was in training"
    return ValueError(
        f"the observation or mask handed for {agent} is not the game's own, and this player "
        f"{cause}, so it would ignore that; hand it what the game gave, {remedy}"
    )


class ObservingBot(Bot):
    """It needs no more of the State than its agents' observations and masks."""

    #: False if it observes another game than the one that it plays, such as with other options.
    takes_handed = True
    reads_infos = False

    @abstractmethod
    def act_on(self, memory: Any, state: Any, actions: Array, handed: CallerObservations) -> None:
        """`act`, in a State of one world, for the agents that `handed` has."""
