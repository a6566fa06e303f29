"""The loop over minibatches of rollouts, on one Learner or on several."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils import metrics as keys
from torch import Tensor, distributed

from covey.core import ray_compat
from covey.core.jit import Array
from covey.training.lean_learner import LeanLearner
from covey.training.ppo import peers
from covey.training.ppo.batches import RolloutLearner, select_rows
from covey.training.ppo.learners import takes_rollouts
from covey.training.ppo.minibatches import Share, plan_minibatches
from covey.training.rollouts.buffer import Rollout


class UpdatingLearner(ray_compat.ReplicaHook, RolloutLearner, LeanLearner):
    """It calls RLlib's hooks in RLlib's order, but logs once for each update.

    Each of several Learners gets the whole batch, and takes its share of every minibatch. Their
    gradients add up to the whole minibatch's, however the policies' steps are spread.
    """

    #: By policy, this Learner's part of the minibatch under way. Empty outside an update.
    shares: dict[str, Share]

    def build(self) -> None:
        self.has_peers = self.distributed and takes_rollouts(self.config)
        self.shares = {}
        super().build()

    def replicate_modules(self) -> None:
        if not self.has_peers:
            return super().replicate_modules()
        for _, module in sorted(self.module.items()):
            peers.copy_first(module)

    def add_module(self, *, module_id: str, **arguments: Any) -> Any:
        spec = super().add_module(module_id=module_id, **arguments)
        if self.has_peers:  # RLlib's wrapper has copied the weights, and must not add gradients
            self.module.add_module(module_id, self.module[module_id].unwrapped(), override=True)
        return spec

    def share_gradients(self) -> None:
        if self.has_peers:
            peers.add_gradients(ray_compat.parameters_of(self).values())

    def in_chunks(self, work: Callable[[slice], Array], rows: int, chunk: int) -> Array:
        """The Learners share the critic's pass over the batch too."""
        if not self.has_peers:
            return super().in_chunks(work, rows, chunk)
        rank, learners = self._place()
        first, stop = (rows * own // learners for own in (rank, rank + 1))
        own = [work(slice(at, min(at + chunk, stop))) for at in range(first, stop, chunk)]
        return np.concatenate([part for parts in peers.gathered(own) for part in parts])

    def has_usual_loss(self) -> bool:
        """Whether no code of the user's Learner sees the minibatches."""
        raise NotImplementedError

    def update(self, *data: Any, **request: Any) -> Any:
        given = request.get("training_data") or TrainingData(
            episodes=request.get("episodes"), episodes_refs=request.get("episodes_refs")
        )
        if given.episodes_refs is not None:
            given.solve_refs()
            request |= {"training_data": given}
        if not given.episodes or not isinstance(given.episodes[0], Rollout):
            return super().update(*data, **request)
        timer = keys.ALL_MODULES, keys.LEARNER_CONNECTOR, keys.CONNECTOR_PIPELINE_TIMER
        with self.metrics.log_time(timer):
            batches = self.make_batches(given.episodes)
        if batches:
            plan = self._plan(given.episodes, batches, request)
            self._learn(batches, plan, request.get("timesteps") or {})
            self._count(plan, sum(map(len, given.episodes)))
        return self.metrics.reduce()

    def _place(self) -> tuple[int, int]:
        return (distributed.get_rank(), distributed.get_world_size()) if self.has_peers else (0, 1)

    def _plan(
        self, rollouts: list[Rollout], batches: dict[str, Any], request: dict[str, Any]
    ) -> list[dict[str, Share]]:
        rank, learners = self._place()
        size = (request.get("minibatch_size") or 0) * learners  # RLlib's is for each Learner
        if rollouts[0].by_unit:  # the setting counts agents' steps, and the rows are units
            rows = sum(batch[Columns.ADVANTAGES].numel() for batch in batches.values())
            size = math.ceil(size * rows / max(1, sum(own.agent_steps() for own in rollouts)))
        shuffler = None
        if request.get("shuffle_batch_per_epoch"):
            seed = int(torch.randint(2**62, ()))
            seed = peers.gathered(seed)[0] if self.has_peers else seed
            shuffler = torch.Generator().manual_seed(seed)
        epochs = request.get("num_epochs", 1)
        return plan_minibatches(batches, size, epochs, shuffler, rank, learners)

    def _learn(
        self, batches: dict[str, Any], plan: list[dict[str, Share]], timesteps: dict[str, Any]
    ) -> None:
        ray_compat.count_update(self)
        self.before_gradient_based_update(timesteps=timesteps)
        lean, usual = self.has_usual_gradients(), self.has_usual_loss()
        stock = not self.has_peers and ray_compat.has_own_step(self)
        forward = ray_compat.training_pass(self.module, batches)
        try:
            for self.shares in plan:
                minibatch = {p: select_rows(batches[p], own.rows) for p, own in self.shares.items()}
                if not usual:
                    minibatch = {policy: SampleBatch(own) for policy, own in minibatch.items()}
                if stock:
                    losses = ray_compat.stock_step(self, minibatch)
                else:
                    losses = self.compute_losses(fwd_out=forward(minibatch), batch=minibatch)
                    self._step(losses, lean, last=self.shares is plan[-1])
            ray_compat.log_sample_age(self, minibatch)
            totals = {p: {self.TOTAL_LOSS_KEY: loss.item()} for p, loss in losses.items()}
            self.metrics.log_dict(self.over_minibatch(totals), window=1)
            self.after_gradient_based_update(timesteps=timesteps)
        finally:
            self.shares = {}

    def _step(self, losses: dict[str, Tensor], lean: bool, last: bool) -> None:
        if self.has_peers:
            losses = {policy: loss * self._weight(policy) for policy, loss in losses.items()}
        if lean and losses and all(loss.requires_grad for loss in losses.values()):
            self.descend(losses, report=last)
            return
        gradients = self.compute_gradients(losses)
        if self.has_peers:
            parameters = ray_compat.parameters_of(self)
            for name, parameter in parameters.items():
                parameter.grad = gradients.get(name)
            self.share_gradients()
            gradients = {name: parameter.grad for name, parameter in parameters.items()}
        self.apply_gradients(self.postprocess_gradients(gradients))

    def _weight(self, policy: str) -> float:
        # A user's `compute_losses` may give a loss that is no policy's.
        return self.shares[policy].weight if policy in self.shares else 1 / self._place()[1]

    def over_minibatch(self, means: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        """From each policy's means over this Learner's share, those over the whole minibatch."""
        if not self.has_peers:
            return means
        parts = peers.gathered({p: (self._weight(p), own) for p, own in means.items()})
        return {
            policy: {name: sum(p[policy][0] * p[policy][1][name] for p in parts) for name in own}
            for policy, own in means.items()
        }

    def _count(self, plan: list[dict[str, Share]], env_steps: int) -> None:
        def count(owner: str, key: str, amount: int, rate: bool = True) -> None:
            options = {"with_throughput": True} if rate else {}
            self.metrics.log_value((owner, key), amount, reduce="sum", **options)
            lifetime = owner, f"{key}_lifetime"
            self.metrics.log_value(lifetime, amount, reduce="lifetime_sum", with_throughput=True)

        steps = {policy: sum(shares[policy].steps for shares in plan) for policy in plan[0]}
        for policy, amount in steps.items():
            version, mean = ray_compat.weights_version(self), amount / len(plan)
            self.metrics.log_value((policy, keys.WEIGHTS_SEQ_NO), version, window=1)
            self.metrics.log_value((policy, keys.MODULE_TRAIN_BATCH_SIZE_MEAN), mean, reduce="mean")
            count(policy, keys.NUM_MODULE_STEPS_TRAINED, amount, rate=False)
        # RLlib counts all env steps as trained on in each minibatch, and adds up the Learners.
        rank, learners = self._place()
        env_steps = len(plan) * len(range(rank, env_steps, learners))
        count(keys.ALL_MODULES, keys.NUM_MODULE_STEPS_TRAINED, sum(steps.values()))
        count(keys.ALL_MODULES, keys.NUM_ENV_STEPS_TRAINED, env_steps)
        ray_compat.count_for_prometheus(self, env_steps, sum(steps.values()))
