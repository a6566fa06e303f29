"""The two transitions that a search can use: a Game's true rules, and learned ones."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey.core.game import ABSENT, ACTING, TERMINATED, Game
from covey.core.jit import Array
from covey.core.state_ops import count_rows
from covey.policies.search.networks import Dynamics, Predictor
from covey.policies.search.tree import Evaluation


def present_agents(game: Game[Any], state: Any) -> Array:
    """Those with a future (W, A). A truncated agent has one, though it is not played out."""
    status = game.status(state)
    return (status != ABSENT) & (status != TERMINATED)


def views_of(game: Game[Any], state: Any, rows: Array) -> list[Array]:
    """For each group, what its agents see in `rows`: (len(rows), agents, *shape)."""
    return [
        game.observe(
            state, rows.repeat(len(group.agents)), np.tile(group.agents, len(rows))
        ).reshape(len(rows), len(group.agents), *group.observation_space.shape)
        for group in game.groups
    ]


def inputs_of(
    game: Game[Any], state: Any, rows: Array, by_mover: bool
) -> tuple[list[Array], Array]:
    """The views that a Predictor takes of `rows`, and the first agent to act in each."""
    movers = (game.status(state)[rows] == ACTING).argmax(axis=1)
    if by_mover:
        return [game.observe(state, rows, movers)[:, None]], movers
    return views_of(game, state, rows), movers


def open_choices(game: Game[Any], state: Any) -> Array:
    """The legal choices (W, A, U, K), but only choice 0 for an agent that is not acting."""
    legal = game.legal(state)
    legal[game.status(state) != ACTING] = np.arange(game.choices) == 0
    return legal


def team_rewards(game: Game[Any], rewards: Array) -> Array:
    """(W, A) to (W, T): the mean over all of a team's agents."""
    members = game.team_of[:, None] == np.arange(len(game.teams))
    return (rewards @ (members / members.sum(axis=0))).astype(np.float32)


def _slots(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(len(array), -1, array.shape[-1])


class RulesModel:
    """A position is a row of the game's State."""

    true_rules = True

    def __init__(self, game: Game[Any], predictor: Predictor) -> None:
        self.game, self.predictor = game, predictor

    def tensors(self, arrays: list[Array]) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.predictor.members.device) for array in arrays]

    def roots(self, state: Any) -> tuple[Any, Evaluation]:
        return state, self.evaluate(state)

    @torch.inference_mode()
    def evaluate(self, state: Any) -> Evaluation:
        game, legal = self.game, _slots(open_choices(self.game, state))
        logits = np.zeros(legal.shape, np.float32)
        value = np.zeros((len(legal), len(game.teams)), np.float32)
        present = present_agents(game, state)
        if len(rows := np.flatnonzero(present.any(axis=1))):
            seen, first = inputs_of(game, state, rows, self.predictor.by_mover)
            *views, weights, movers = self.tensors([*seen, present[rows], first])
            prediction = self.predictor(views, weights.float(), movers)
            logits[rows] = _slots(prediction.logits.cpu().numpy())
            value[rows] = prediction.value.cpu().numpy()
        return Evaluation(logits, legal, value, np.zeros_like(value), game.over(state))

    def step(self, positions: Any, choices: Array) -> tuple[Any, Evaluation]:
        game = self.game
        rewards = game.step(positions, choices.reshape(len(choices), -1, game.units))
        return positions, self.evaluate(positions)._replace(reward=team_rewards(game, rewards))


class LearnedModel:
    """A position is the agents' latent vectors. Only the root is ever looked at in the game."""

    true_rules = False

    def __init__(self, game: Game[Any], predictor: Predictor, dynamics: Dynamics) -> None:
        self.rules, self.dynamics = RulesModel(game, predictor), dynamics
        self._exists = np.zeros((len(game.agents), game.units, game.choices), np.bool_)
        for group in game.groups:
            self._exists[group.agents, : group.units, : group.choices] = True
        self._exists[..., 0] = True

    @torch.inference_mode()
    def roots(self, state: Any) -> tuple[Any, Evaluation]:
        game, predictor = self.rules.game, self.rules.predictor
        rows = np.arange(count_rows(state))
        *views, present = self.rules.tensors(
            [*views_of(game, state, rows), present_agents(game, state)]
        )
        features = predictor.features(views)
        logits, value = (
            t.cpu().numpy() for t in predictor.predict(views, features, present.float())
        )
        latent = tuple(own.cpu().numpy() for own in self.dynamics.represent(views, features))
        legal = _slots(open_choices(game, state))
        return latent, Evaluation(_slots(logits), legal, value, value * 0, game.over(state))

    @torch.inference_mode()
    def step(self, positions: Any, choices: Array) -> tuple[Any, Evaluation]:
        actions = choices.reshape(len(choices), *self._exists.shape[:2])
        *latent, chosen = self.rules.tensors([*positions, actions])
        imagined = self.dynamics(self.rules.predictor, latent, chosen)
        logits, legality, value, reward = (t.contiguous().cpu().numpy() for t in imagined[1:])
        # Below the root the masks are learned too. The likeliest choice always stays open.
        legality = np.where(self._exists, legality, -np.inf)
        legal = legality >= np.minimum(legality.max(axis=3, keepdims=True), 0)
        after = tuple(own.cpu().numpy() for own in imagined.latent)
        ended = np.zeros(len(choices), np.bool_)  # an end is learned as a state that pays nothing
        return after, Evaluation(_slots(logits), _slots(legal), value, reward, ended)
