"""Where a trial may run: Tune waits for ever for what a cluster lacks, and fails on a node that
cannot write the run's folder."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from covey.core import ray_compat

_SLIVER = 0.001  # of a node's own resource, which leaves room for a thousand trials


def bundles_of(config: Any) -> list[dict[str, float]]:
    """What each process of a trial needs, the algorithm's own first."""
    return config.algo_class.default_resource_request(config.to_dict()).bundles


def keep_beside(folder: Path, config: Any) -> None:
    """Unless all nodes share `folder`, tie the algorithm's own process to one that has it.

    Runners and remote learners touch no files, so they go anywhere.
    """
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if len(nodes) == 1 and not ray.util.client.ray.is_connected():
        return
    sees = _who_sees(folder, nodes)
    if all(sees):
        return
    elsewhere = {name for n, s in zip(nodes, sees, strict=True) if not s for name in n["Resources"]}
    needs = bundles_of(config)[0]
    for node in nodes:
        own = [name for name in node["Resources"].keys() - elsewhere if name.startswith("node:")]
        if own and _holds(node["Resources"], needs):
            if ray_compat.require_for_main_process(config, {min(own): _SLIVER}):
                return
            raise ValueError(
                f"{folder}: some nodes cannot see this folder, and Ray {ray.__version__} cannot "
                "keep a trial off them; put --out on shared storage, or use Ray 2.61"
            )
    wanted = " and ".join(f"{amount:g} {name}" for name, amount in needs.items())
    raise ValueError(
        f"{folder}: no node with {wanted} can see this folder; run covey on such a node, or put "
        "--out on storage that all nodes share"
    )


def _holds(resources: Mapping[str, float], needs: Mapping[str, float]) -> bool:
    return all(resources.get(name, 0) >= amount for name, amount in needs.items())


def _who_sees(folder: Path, nodes: list[dict[str, Any]]) -> list[bool]:
    """By a new file, since another machine may have a folder of the same name."""
    # A lambda travels by value, which spares each node's worker importing covey.
    look = ray.remote(num_cpus=0)(lambda path: os.access(path, os.F_OK))
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    nearest = next(path for path in (folder, *folder.parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(prefix=".covey-", dir=nearest) as mark:
        return ray.get([look.options(scheduling_strategy=p).remote(mark.name) for p in places])
