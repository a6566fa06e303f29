"""A sample's figures, under the keys and with the meanings of RLlib's own runner."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as keys

from covey.core.jit import Array
from covey.training.rollouts import episodes
from covey.training.rollouts.episodes import Figures, Key, SampleStats

#: Observing, and choosing from a module's output, are the connectors' work in RLlib's runner.
OBSERVING = (keys.ENV_TO_MODULE_CONNECTOR, keys.CONNECTOR_PIPELINE_TIMER)
CHOOSING = (keys.MODULE_TO_ENV_CONNECTOR, keys.CONNECTOR_PIPELINE_TIMER)


def _by_policy(by_agent: Array, policy_of: Sequence[str]) -> dict[str, Array]:
    policies = np.array(policy_of, object)
    return {p: by_agent[..., policies == p].sum(axis=-1) for p in dict.fromkeys(policy_of)}


def log_steps(
    logger: Any, stats: SampleStats, agents: Sequence[str], policy_of: Sequence[str]
) -> None:
    def count(key: Key, amount: int, **lifetime_options: Any) -> None:
        logger.log_value(key, amount, reduce="sum")
        lifetime = (f"{key[0]}_lifetime", *key[1:])
        logger.log_value(lifetime, amount, reduce="lifetime_sum", **lifetime_options)

    count((keys.NUM_ENV_STEPS_SAMPLED,), stats.env_steps, with_throughput=True)
    count((keys.NUM_EPISODES,), stats.episodes)
    for agent, steps in zip(agents, stats.agent_steps.tolist(), strict=True):
        count((keys.NUM_AGENT_STEPS_SAMPLED, agent), steps)
    for policy, total in _by_policy(stats.agent_steps, policy_of).items():
        count((keys.NUM_MODULE_STEPS_SAMPLED, policy), int(total))
    for key, seconds in stats.seconds.items():
        logger.log_value(key, sum(seconds) / len(seconds))


def episode_columns(
    figures: Figures, stats: SampleStats, agents: Sequence[str], policy_of: Sequence[str]
) -> Figures:
    """For each key of the results that is a mean over episodes, the values that it is of."""
    returns, steps = figures[episodes.RETURNS], figures[episodes.AGENT_STEPS]
    tick_seconds = (time.perf_counter() - stats.started) / stats.ticks
    columns: Figures = {key: column for key, column in figures.items() if len(key) > 1}
    columns[(keys.EPISODE_RETURN_MEAN,)] = returns.sum(axis=1)
    columns[(keys.EPISODE_LEN_MEAN,)] = figures[episodes.LENGTH]
    columns[(keys.EPISODE_DURATION_SEC_MEAN,)] = figures[episodes.TICKS] * tick_seconds
    # An agent's or a policy's mean is over the episodes in which it took part.
    took_part = (steps > 0) | (returns != 0)
    for number, agent in enumerate(agents):
        columns[keys.EPISODE_AGENT_RETURN_MEAN, agent] = returns[took_part[:, number], number]
        columns[keys.EPISODE_AGENT_STEPS, agent] = steps[took_part[:, number], number]
    present = _by_policy(took_part, policy_of)
    for policy, totals in _by_policy(returns, policy_of).items():
        columns[keys.EPISODE_MODULE_RETURN_MEAN, policy] = totals[present[policy] > 0]
    return known_values(columns)


def known_values(columns: Figures) -> Figures:
    known = {key: column[~np.isnan(column)] for key, column in columns.items()}
    return {key: column for key, column in known.items() if len(column)}


def log_extremes(logger: Any, columns: Figures) -> None:
    for name in ("episode_return", "episode_len"):
        if (column := columns.get((f"{name}_mean",))) is not None:
            logger.log_value(f"{name}_min", column.min(), reduce="min", window=1)
            logger.log_value(f"{name}_max", column.max(), reduce="max", window=1)
