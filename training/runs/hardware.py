"""The cores and the GPU that a trial may use, and a config's share of work for each."""

import math
from typing import Any, NamedTuple

import ray
import torch

from covey.training.ray_start import local_cpus

_MOST_THREADS = 8  # of a Learner: the matrices of a minibatch are too small for more


class Hardware(NamedTuple):
    cpus: int
    gpus: float
    #: Those of the smallest node, which bounds the threads of a process.
    node_cpus: int

    def limited(self, cpus: int | None, gpus: int | None) -> "Hardware":
        for flag, wanted, present in (("cpus", cpus, self.cpus), ("gpus", gpus, self.gpus)):
            if wanted is not None and wanted > present:
                raise ValueError(f"--{flag} {wanted}, but there are {present:g}; ask for fewer")
        return Hardware(cpus or self.cpus, self.gpus if gpus is None else gpus, self.node_cpus)

    def share(self, trials: int) -> "Hardware":
        """For each of `trials`, as many of which run side by side as there are CPUs."""
        together = min(trials, self.cpus)
        gpus = self.gpus and math.floor(100 / math.ceil(together / self.gpus)) / 100
        return Hardware(self.cpus // together, gpus, self.node_cpus)


def local_hardware() -> Hardware:
    """By torch's count, since a build without CUDA cannot use a GPU that Ray would find."""
    return Hardware(
        local_cpus(), torch.cuda.is_available() * torch.cuda.device_count(), local_cpus()
    )


def cluster_hardware() -> Hardware:
    present, sizes = ray.cluster_resources(), [n["Resources"].get("CPU") for n in ray.nodes()]
    return Hardware(int(present["CPU"]), present.get("GPU", 0), int(min(filter(None, sizes))))


def fill(config: Any, hardware: Hardware, runners: int, overlap: bool = True) -> None:
    """`Run.fill`, with RLlib's own settings and `sample_while_learning`."""
    if not getattr(config, "covey_setup", None) or not config.uses_sampler():
        raise ValueError("run.fill is for covey's sampler; call configure(..., arrays=True) first")
    if config.num_env_runners or config.num_learners:  # it has been spread out by hand
        return
    if hardware.gpus:
        config.learners(num_gpus_per_learner=config.num_gpus_per_learner or hardware.gpus)
    cpus, replays = max(hardware.cpus - config.evaluation_num_env_runners, 1), config.recipe.replays
    if replays:
        count = min(cpus - 1, runners)
    else:
        count = _share_worlds(
            config, cpus - 1 if hardware.gpus else min(cpus, runners) * (cpus > 1)
        )
        config.sample_while_learning = overlap and count > 0
    # With a runner for each core, the system shares the cores out between them and the Learner.
    each = math.floor(100 * min(1, (cpus - 1) / max(count, 1))) / 100
    config.env_runners(num_env_runners=count, num_cpus_per_env_runner=each or 1)
    threads = min(cpus - count, hardware.node_cpus, _MOST_THREADS)
    if threads > 1 and not hardware.gpus and config.num_cpus_per_learner == "auto":
        config.learners(num_cpus_per_learner=threads)


def _share_worlds(config: Any, most: int) -> int:
    """Among as many runners as can have some. The batch grows with any worlds that this adds."""
    worlds, together = config.num_envs_per_env_runner, config.env_runner_cls.worlds_together
    if count := min(most, worlds // together):
        each = math.ceil(worlds / count / together) * together
        config.env_runners(num_envs_per_env_runner=each)
        if (growth := count * each / worlds) > 1:
            config.training(
                train_batch_size_per_learner=round(growth * config.train_batch_size_per_learner),
                minibatch_size=config.minibatch_size and round(growth * config.minibatch_size),
            )
    return count


def check_needs(wanted: dict[str, float], hardware: Hardware) -> None:
    """Tune would wait for ever for what is not there. Any other resource needs a running Ray."""
    for name, amount in wanted.items():
        present = {"CPU": hardware.cpus, "GPU": hardware.gpus}.get(name)
        present = ray.cluster_resources().get(name, 0) if present is None else present
        if round(amount, 4) > present:
            what, remedy = (
                ("CPUs", "lower num_env_runners") if name == "CPU" else (name, "ask for fewer")
            )
            raise ValueError(
                f"the experiment needs {amount:g} {what}, but there are {present:g}; {remedy}"
            )


def usage(wanted: dict[str, float], hardware: Hardware, trials: int) -> str:
    """What `trials` that each want this much will use at once."""
    together = min(trials, *(int(has // wanted[n]) for n, has in _both(hardware) if wanted.get(n)))
    parts = [
        f"{math.ceil(round(together * wanted.get(name, 0), 4))} of {has:g} {name}s"
        for name, has in _both(hardware)
        if has
    ]
    rest = f", for {together} trials at a time" * (together > 1)
    return f"using {' and '.join(parts)}{' and no GPU' * (not hardware.gpus)}{rest}"


def _both(hardware: Hardware) -> list[tuple[str, float]]:
    return [("CPU", hardware.cpus), ("GPU", hardware.gpus)]
