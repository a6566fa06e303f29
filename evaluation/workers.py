"""Playing a tournament's batches: here while that is quick, and otherwise as Ray tasks."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from covey.evaluation.participants import is_code
from covey.evaluation.store import BatchResults
from covey.evaluation.tournament import Batch, Tournament

#: Starting Ray and its workers takes a good part of this.
WORTH_SHARING_SECONDS = 30
_SECONDS_BETWEEN_LOOKS = 5  # at the nodes, while no game ends

_sent: dict[Any, Tournament] = {}


@dataclass(frozen=True)
class Workers:
    """`start` starts Ray or joins a cluster. Without it, everything is played in this process."""

    start: Callable[[], None] | None = None
    count: int | None = None  # None is one for each of Ray's CPUs
    always: bool = False  # use Ray even for a short tournament


def play_batches(
    tournament: Tournament, batches: Sequence[Batch], workers: Workers
) -> Iterator[BatchResults]:
    waiting = deque(batches)
    # A submission's one game can take minutes, so there is no waiting to see.
    code = any(is_code(entry) and entry.kind != "trained" for entry in tournament.entries)
    share = workers.always or (len(batches) > 1 and code)
    began = time.monotonic()
    while waiting and not (share and workers.start):
        yield tournament.play(waiting.popleft())
        elapsed, done = time.monotonic() - began, len(batches) - len(waiting)
        to_come = elapsed / done * len(waiting)
        share = elapsed > WORTH_SHARING_SECONDS / 3 and to_come > WORTH_SHARING_SECONDS
    if waiting and workers.start:
        workers.start()
        yield from _on_ray(tournament, waiting, workers.count)


def _on_ray(
    tournament: Tournament, waiting: deque[Batch], count: int | None
) -> Iterator[BatchResults]:
    """Ray plays a batch again if its worker or machine is lost."""
    import ray

    task = ray.remote(num_cpus=1, max_retries=5)(_play)
    # In a list, or Ray would unpack every player's files again for each task.
    reference = [ray.put(tournament)]
    running: dict[Any, Batch] = {}
    lost = _lost_nodes()
    try:
        while waiting or running:
            room = count or 2 * max(int(ray.cluster_resources().get("CPU", 1)), 1)
            while waiting and len(running) < room:
                batch = waiting.popleft()
                running[task.remote(reference, batch)] = batch
            ready, _ = ray.wait(list(running), timeout=_SECONDS_BETWEEN_LOOKS)
            if not ready:
                # Ray waits many minutes for a task on a machine that went silent, even once it has
                # given that machine up. It does not say which tasks those are.
                if lost != (lost := _lost_nodes()):
                    waiting.extendleft(running.values())
                    _cancel(running)
                continue
            del running[done := ready[0]]
            try:
                yield ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                cause = type(error).__name__
                raise OSError(f"Ray lost a game ({cause}); add --resume to go on") from None
    finally:
        _cancel(running)


def _cancel(running: dict[Any, Batch]) -> None:
    import ray

    while running:
        ray.cancel(running.popitem()[0], force=True)


def _lost_nodes() -> int:
    import ray

    return sum(not node["Alive"] for node in ray.nodes())


def _play(reference: list[Any], batch: Batch) -> BatchResults:
    import ray

    if (key := reference[0].hex()) not in _sent:
        _sent.clear()
        _sent[key] = ray.get(reference[0])
    return _sent[key].play(batch)
