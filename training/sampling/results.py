"""A sample's statistics, under the keys and with the meanings of RLlib's own runner."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as keys

from covey.core.game import Game
from covey.core.jit import Array
from covey.training.sampling import episodes
from covey.training.sampling.episodes import EpisodeColumns, Key, SampleStats

#: Observing, and choosing from a module's output, are the connectors' work in RLlib's runner.
OBSERVING = (keys.ENV_TO_MODULE_CONNECTOR, keys.CONNECTOR_PIPELINE_TIMER)
CHOOSING = (keys.MODULE_TO_ENV_CONNECTOR, keys.CONNECTOR_PIPELINE_TIMER)
#: A larger group is reported as one, since each key costs RLlib and Tune time at every step.
MOST_AGENTS_BY_NAME = 16


def agents_by_key(game: Game[Any]) -> dict[str, Any]:
    """The agents under each name in the results: one under its own, or a group under its."""
    members: dict[str, Any] = {}
    for group in game.groups:
        if len(group.agents) > MOST_AGENTS_BY_NAME:
            members[group.name] = np.array(group.agents)
        else:
            members |= {game.agents[agent]: [agent] for agent in group.agents}
    return members


def _by_policy(by_agent: Array, policy_of: Sequence[str]) -> dict[str, Array]:
    policies = np.array(policy_of, object)
    return {p: by_agent[..., policies == p].sum(axis=-1) for p in dict.fromkeys(policy_of)}


def log_steps(logger: Any, stats: SampleStats, game: Game[Any], policy_of: Sequence[str]) -> None:
    def count(key: Key, amount: int, **lifetime_options: Any) -> None:
        logger.log_value(key, amount, reduce="sum")
        lifetime = (f"{key[0]}_lifetime", *key[1:])
        logger.log_value(lifetime, amount, reduce="lifetime_sum", **lifetime_options)

    count((keys.NUM_ENV_STEPS_SAMPLED,), stats.env_steps, with_throughput=True)
    count((keys.NUM_EPISODES,), stats.episodes)
    for name, agents in agents_by_key(game).items():
        count((keys.NUM_AGENT_STEPS_SAMPLED, name), int(stats.agent_steps[agents].sum()))
    for policy, total in _by_policy(stats.agent_steps, policy_of).items():
        count((keys.NUM_MODULE_STEPS_SAMPLED, policy), int(total))
    for key, seconds in stats.seconds.items():
        logger.log_value(key, sum(seconds) / len(seconds))


def mean_columns(
    ended: EpisodeColumns, stats: SampleStats, game: Game[Any], policy_of: Sequence[str]
) -> EpisodeColumns:
    """For each key of the results that is a mean over episodes, the values that it is of."""
    returns, steps = ended[episodes.RETURNS], ended[episodes.AGENT_STEPS]
    tick_seconds = (time.perf_counter() - stats.started) / stats.ticks
    columns: EpisodeColumns = {key: column for key, column in ended.items() if len(key) > 1}
    columns[(keys.EPISODE_RETURN_MEAN,)] = returns.sum(axis=1)
    columns[(keys.EPISODE_LEN_MEAN,)] = ended[episodes.LENGTH]
    columns[(keys.EPISODE_DURATION_SEC_MEAN,)] = ended[episodes.TICKS] * tick_seconds
    # An agent's or a policy's mean is over the episodes in which it took part.
    took_part = (steps > 0) | (returns != 0)
    for name, agents in agents_by_key(game).items():
        columns[keys.EPISODE_AGENT_RETURN_MEAN, name] = returns[:, agents][took_part[:, agents]]
        columns[keys.EPISODE_AGENT_STEPS, name] = steps[:, agents][took_part[:, agents]]
    present = _by_policy(took_part, policy_of)
    for policy, totals in _by_policy(returns, policy_of).items():
        columns[keys.EPISODE_MODULE_RETURN_MEAN, policy] = totals[present[policy] > 0]
    return known_values(columns)


def known_values(columns: EpisodeColumns) -> EpisodeColumns:
    known = {key: column[~np.isnan(column)] for key, column in columns.items()}
    return {key: column for key, column in known.items() if len(column)}


def log_extremes(logger: Any, columns: EpisodeColumns) -> None:
    for name in ("episode_return", "episode_len"):
        if (column := columns.get((f"{name}_mean",))) is not None:
            logger.log_value(f"{name}_min", column.min(), reduce="min", window=1)
            logger.log_value(f"{name}_max", column.max(), reduce="max", window=1)
