"""Learners that go on from a checkpoint with its adaptive state and their own config's settings.

RLlib's take the checkpoint's learning rate for one more update, and start the entropy schedule
and the KL coefficient again. Population-based training restores at each exploit.
"""

from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import COMPONENT_OPTIMIZER
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS

from covey.core import ray_compat

_SCHEDULE_STEPS, _KL_COEFFS = "schedule_steps", "kl_coeffs"


class RestoringLearner(TorchLearner):
    #: The env steps at which the schedules stand. None after a checkpoint that does not say.
    _schedule_steps: int | None = 0

    def get_state(self, *components: Any, **options: Any) -> dict[str, Any]:
        state = super().get_state(*components, **options)
        if COMPONENT_OPTIMIZER in state:
            state[_SCHEDULE_STEPS] = self._schedule_steps
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_OPTIMIZER not in state:
            return super().set_state(state)
        # Loading replaces each optimizer's groups, so these keep the settings of the config.
        before = {optimizer: optimizer.param_groups for optimizer in ray_compat.lr_schedules(self)}
        super().set_state(state)
        for optimizer, groups in before.items():
            for loaded, own in zip(optimizer.param_groups, groups, strict=True):
                _keep_settings(loaded, own)
            _lay_out_state(optimizer)
        self._schedule_steps = state.get(_SCHEDULE_STEPS)
        self.set_schedules(self._schedule_steps or 0)

    def set_schedules(self, steps: int) -> None:
        """Give each setting that may have a schedule its value after `steps` env steps."""
        for optimizer, schedule in ray_compat.lr_schedules(self).items():
            for group in optimizer.param_groups:
                if schedule is not None and "initial_lr" not in group:
                    group["lr"] = schedule.update(steps)

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        if self._schedule_steps is None:
            self.set_schedules(timesteps.get(STEPS, 0))
        super().before_gradient_based_update(timesteps=timesteps)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        self._schedule_steps = int(timesteps.get(STEPS, 0))
        super().after_gradient_based_update(timesteps=timesteps)


class RestoringPPOLearner(RestoringLearner, PPOTorchLearner):
    """The KL coefficient goes on as it had adapted, unless `kl_coeff` itself is new."""

    def get_state(self, *components: Any, **options: Any) -> dict[str, Any]:
        state = super().get_state(*components, **options)
        if COMPONENT_OPTIMIZER in state:
            state[_KL_COEFFS] = {
                policy: {"given": self._given_kl_coeff(policy), "adapted": float(adapted)}
                for policy, adapted in self.curr_kl_coeffs_per_module.items()
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if _KL_COEFFS in state:
            self.curr_kl_coeffs_per_module.clear()  # it makes each anew from the config
            for policy, stored in state[_KL_COEFFS].items():
                if policy in self.module and stored["given"] == self._given_kl_coeff(policy):
                    self.curr_kl_coeffs_per_module[policy].fill_(stored["adapted"])

    def set_schedules(self, steps: int) -> None:
        super().set_schedules(steps)
        for policy in self.module.keys():  # noqa: SIM118
            self.entropy_coeff_schedulers_per_module[policy].update(steps)

    def _given_kl_coeff(self, policy: str) -> float:
        return float(self.config.get_config_for_module(policy).kl_coeff)


def _keep_settings(loaded: dict[str, Any], own: dict[str, Any]) -> None:
    """Put a group's `own` settings back, but for the rate, which schedules may have moved."""
    rates = {"lr": loaded["lr"]}
    if loaded.get("initial_lr"):  # one of torch's schedulers: the new rate gets the same decay
        first = own.get("initial_lr", own["lr"])
        rates = {"initial_lr": first, "lr": first * loaded["lr"] / loaded["initial_lr"]}
    loaded.update(own | rates)


def _lay_out_state(optimizer: torch.optim.Optimizer) -> None:
    """Copy each moment into its parameter's memory layout, which a fused step takes for granted."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor):
                is_moment = name != "step" and value.shape == parameter.shape
                state[name] = torch.empty_like(parameter if is_moment else value).copy_(value)
