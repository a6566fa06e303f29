"""A runner and a learner with the same weights, much quicker to make than an algorithm."""

import torch
from configs import runner_of
from ray.rllib.core.learner.training_data import TrainingData

from covey.training.sampling.step import Rollout


def runner_and_learner(config):
    runner = runner_of(config)
    learner = config.build_learner(spaces=runner.get_spaces())
    for module in learner.module.values():
        shake(module)
    runner.module.set_state(learner.module.get_state())
    return runner, learner


def shake(module):
    """New heads are near zero, and would hide most of what the layers before them do."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weights in module.parameters():
            weights += 0.2 * torch.randn(weights.shape, generator=generator)


def train_batches(learner, samples):
    """By policy, on either path."""
    if isinstance(samples[0], Rollout):
        return {policy: own.select() for policy, own in learner.make_batches(samples).items()}
    return learner._make_batch_if_necessary(TrainingData(episodes=samples)).policy_batches


def real(batch, column):
    """`column`, which is shaped like the batch, without the padding."""
    return column[batch["loss_mask"]] if "loss_mask" in batch else column
