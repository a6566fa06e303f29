"""From the array runner's rollouts to what PPO learns from."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.core import ray_compat
from covey.core.jit import Array
from covey.policies.networks.central_critic import GLOBAL_STATE, INDEX, STATES
from covey.policies.networks.inputs import to_tensors
from covey.policies.networks.memory import memory_settings
from covey.training.ppo.checked_learner import CheckedPPOLearner, check_advantages
from covey.training.ppo.sequences import padded_rows, place_in_sequences
from covey.training.rollouts.buffer import OPEN, Rollout, advantages

# The most that one forward pass takes, which bounds memory and stays in the cache.
_VALUE_ROWS, _VALUE_NUMBERS = 4096, 2**20
_LEAST_SPREAD = 1e-4  # RLlib's floor under the deviation of advantages
_CRITIC_INPUTS = (Columns.OBS, Columns.STATE_IN, GLOBAL_STATE)

Batch = dict[str, Any]


class RolloutLearner(CheckedPPOLearner):
    """The part of a Learner that estimates advantages."""

    def make_batches(self, rollouts: list[Rollout]) -> dict[str, Batch]:
        """For each policy to train, its steps, with standardised advantages.

        A policy with memory gets sequences, in the form that RLlib's connectors give them.
        """
        tables = defaultdict(list)
        for rollout in rollouts:
            for policy, table in rollout.tables:
                if self.should_module_be_updated(policy) and (table["successors"] != OPEN).any():
                    tables[policy].append(table)
        return {policy: self._batch(policy, own) for policy, own in tables.items()}

    def _batch(self, policy: str, tables: list[Batch]) -> Batch:
        module = self.module[policy].unwrapped()
        estimated = ((self._estimated(policy, table), table["successors"]) for table in tables)
        if module.is_stateful():
            parts = _sequences(list(estimated), memory_settings(module.model_config).max_seq_len)
        else:
            parts = [_steps(columns, successors) for columns, successors in estimated]
        batch = _joined(parts)
        raw = batch[Columns.ADVANTAGES]
        real = raw[batch[Columns.LOSS_MASK]] if Columns.LOSS_MASK in batch else raw
        spread = real.std(correction=0).clamp(min=_LEAST_SPREAD)
        return batch | {Columns.ADVANTAGES: (raw - real.mean()) / spread}

    def _estimated(self, policy: str, table: Batch) -> Batch:
        """All rows of `table` as tensors, with their advantages and value targets."""
        module, device = self.module[policy].unwrapped(), ray_compat.device_of(self)
        successors = table["successors"]
        columns = to_tensors({n: own for n, own in table.items() if n != "successors"}, device)
        inputs = {name: columns[name] for name in _CRITIC_INPUTS if name in columns}
        width = sum(column[0].size for column in tree.flatten(table[Columns.OBS]))
        chunk = min(_VALUE_ROWS, _VALUE_NUMBERS // width + 1)
        values = self.in_chunks(lambda rows: _values(module, inputs, rows), len(successors), chunk)
        config = self.config.get_config_for_module(policy)
        gamma, lambda_ = float(config.gamma), float(config.lambda_)
        estimates = advantages(values, table[Columns.REWARDS], successors, gamma, lambda_)
        check_advantages(estimates, table)
        targets = {Columns.ADVANTAGES: estimates, Columns.VALUE_TARGETS: estimates + values}
        return columns | to_tensors(targets, device)

    def in_chunks(self, work: Callable[[slice], Array], rows: int, chunk: int) -> Array:
        return np.concatenate([work(slice(at, at + chunk)) for at in range(0, rows, chunk)])


@torch.no_grad()
def _values(module: Any, inputs: Batch, rows: slice) -> Array:
    batch = _map_rows(lambda column: column[rows], inputs)
    if Columns.STATE_IN in batch:  # each row has its state, so it is a sequence of one step
        state = {Columns.STATE_IN: batch.pop(Columns.STATE_IN)}
        batch = _map_rows(lambda column: column[:, None], batch) | state
    return module.compute_values(batch).flatten().cpu().numpy()


def _steps(columns: Batch, successors: Array) -> Batch:
    rows = np.flatnonzero(successors != OPEN)
    return select_rows(columns, to_tensors(rows, columns[Columns.ADVANTAGES].device))


def _sequences(tables: list[tuple[Batch, Array]], longest: int) -> list[Batch]:
    places = [place_in_sequences(successors, longest) for _, successors in tables]
    length = 1 + max(int(times.max()) for _, times in places)  # no more padding than is needed
    return [
        _padded(columns, *padded_rows(*place, length))
        for (columns, _), place in zip(tables, places, strict=True)
    ]


def _padded(columns: Batch, *layout: Array) -> Batch:
    rows, lengths = to_tensors(layout, columns[Columns.ADVANTAGES].device)
    steps = {name: column for name, column in columns.items() if name != Columns.STATE_IN}
    return _map_rows(lambda column: column[rows], steps) | {
        Columns.STATE_IN: select_rows(columns[Columns.STATE_IN], rows[:, 0]),
        Columns.SEQ_LENS: lengths,
        Columns.LOSS_MASK: torch.arange(rows.shape[1], device=rows.device) < lengths[:, None],
    }


def _joined(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    earlier = 0
    for shared in (part[GLOBAL_STATE] for part in parts if GLOBAL_STATE in part):
        shared[INDEX], earlier = shared[INDEX] + earlier, earlier + len(shared[STATES])
    return tree.map_structure(lambda *columns: torch.cat(columns), *parts)


def select_rows(columns: Any, rows: Tensor) -> Any:
    return _map_rows(lambda column: column.index_select(0, rows), columns)


def _map_rows(function: Callable[[Tensor], Tensor], columns: Any) -> Any:
    """`function` of each column that has a row for each item, which global states have not."""
    if isinstance(columns, Tensor):
        return function(columns)
    if not isinstance(columns, dict):  # the state of a user's module may nest in any way
        return tree.map_structure(function, columns)
    if columns.keys() == {STATES, INDEX}:
        return columns | {INDEX: function(columns[INDEX])}
    return {name: _map_rows(function, column) for name, column in columns.items()}
