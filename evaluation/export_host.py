"""The process in which a submitted export is read and plays, under limits that the kernel holds.

One server imports torch, which takes seconds, and forks a process for each export. A request is a
pickled call of a `Host` method. A reply is JSON, since this process has read a stranger's files.
"""

import contextlib
import gc
import json
import os
import pickle
import re
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnx  # noqa: F401
import torch
from numba.core import event

from covey.core.bots import Lineup
from covey.core.jit import Array
from covey.core.rng import streams
from covey.core.state_ops import leaves, map_leaves
from covey.envs.registry import make_game
from covey.evaluation.matches import one_team
from covey.policies.export import open_export
from covey.policies.spec import PlayerSpec

_LONGEST = 1e8  # seconds that a timer takes
#: How Python, torch and onnxruntime each say that they were refused memory.
_NO_MEMORY = re.compile(r"MemoryError|bad_alloc|allocate memory")


class Meter(event.Listener):
    """Holds an export's own work to its limits. Compiling and making the game are covey's."""

    def __init__(self, memory: int) -> None:
        self._memory, self._base = memory, _data_bytes()
        self._outer_limit = resource.getrlimit(resource.RLIMIT_DATA)
        self._seconds = self._began = self.used = 0.0
        self._pauses, self._size_at_pause = 1, self._base

    @property
    def bytes_held(self) -> int:
        return _data_bytes() - self._base

    @contextlib.contextmanager
    def charging(self, seconds: float) -> Iterator[None]:
        """After `seconds` of CPU time, SIGPROF ends the process, even inside one operator."""
        self._seconds, self.used, self._size_at_pause = min(seconds, _LONGEST), 0.0, _data_bytes()
        self.on_end(None)
        try:
            yield
        finally:
            self.on_start(None)

    @contextlib.contextmanager
    def uncharged(self) -> Iterator[None]:
        self.on_start(None)
        try:
            yield
        finally:
            self.on_end(None)

    def on_start(self, event: Any) -> None:
        self._pauses += 1
        if self._pauses == 1:
            resource.setrlimit(resource.RLIMIT_DATA, self._outer_limit)
            signal.setitimer(signal.ITIMER_PROF, 0)
            self.used += _cpu_seconds() - self._began
            self._size_at_pause = _data_bytes()

    def on_end(self, event: Any) -> None:
        self._pauses -= 1
        if self._pauses == 0:
            self._base += max(_data_bytes() - self._size_at_pause, 0)
            most, hard = self._base + self._memory, self._outer_limit[1]
            self._began = _cpu_seconds()
            signal.setitimer(signal.ITIMER_PROF, max(self._seconds - self.used, 1e-3))
            if self._base and (hard == resource.RLIM_INFINITY or most < hard):
                resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


def _cpu_seconds() -> float:
    """`time.process_time` moves only by the kernel's ticks while a timer is set."""
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def _data_bytes() -> int:
    """What RLIMIT_DATA counts, and the stack. Only Linux holds a process to that."""
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize()


class Host:
    """One export, in one seat of one game at a time."""

    def __init__(self, files: dict[str, bytes], path: Path, meter: Meter) -> None:
        self._files, self._path, self._meter = files, path, meter

    def set_game(self, folder: str, import_path: list[str], recipe: bytes) -> None:
        """The evaluation's own game, which may need the user's modules."""
        with self._meter.uncharged():
            os.chdir(folder)
            sys.path[:] = import_path
            source, options = pickle.loads(recipe)
            self._game = make_game(source, **options)
            self._state = self._game.full.allocate(1)

    def load(self) -> str:
        self._policies = open_export(self._files, self._path)
        return self._policies.identity()

    def check(self, settings: dict[str, Any], name: str) -> bool:
        """Refuses what does not suit the game, and says whether it searches."""
        spec = PlayerSpec(self._policies, settings, name).loaded(self._game)
        for team in () if self._alone else range(len(self._game.teams)):
            spec.bots(self._game, team)
        return self._policies.searches(settings)

    @property
    def _alone(self) -> bool:
        return len(self._game.teams) == 1 or self._game.full.scored_alone

    def sit(self, settings: dict[str, Any], team: int) -> list[int]:
        """The agents that it takes."""
        game, spec = self._game, PlayerSpec(self._policies, settings)
        bots = one_team(game, spec.bots(game)) if self._alone else spec.bots(game, team)
        self._lineup, self._memories = Lineup(bots), ()
        return self._lineup.agents.tolist()

    def reset(self, arrays: bytes, seed: int) -> None:
        self._memories = self._lineup.start(self._updated(arrays), seed)

    def act(self, arrays: bytes) -> list[Any]:
        actions = self._game.full.blank_actions(1)
        self._lineup.act(self._memories, self._updated(arrays), actions)
        return actions[0, self._lineup.agents].tolist()

    def _updated(self, arrays: bytes) -> Any:
        """None in place of an array keeps the last one."""
        with self._meter.uncharged():
            pairs = zip(pickle.loads(arrays), leaves(self._state), strict=True)
            fresh: Iterator[Array] = (old if new is None else new for new, old in pairs)
            self._state = map_leaves(lambda _: next(fresh), self._state)
        return self._state


def _play(talk: Connection) -> None:
    talk.send_bytes(json.dumps({"pid": os.getpid()}).encode())
    files, path, memory = talk.recv()
    event.register("numba:compiler_lock", meter := Meter(memory))
    host = Host(files, path, meter)
    while True:
        method, arguments, seconds = talk.recv()
        reply: dict[str, Any]
        try:
            with meter.charging(seconds):
                reply = {"answer": getattr(host, method)(*arguments)}
        except Exception as error:
            reply = {"memory": True} if _lacks_memory(error) else {"error": _one_line(error)}
        reply |= {"seconds": meter.used, "bytes": meter.bytes_held}
        talk.send_bytes(json.dumps(reply).encode())


def _lacks_memory(error: BaseException | None) -> bool:
    return bool(
        error and (_NO_MEMORY.search(f"{type(error)} {error}") or _lacks_memory(error.__context__))
    )


def _one_line(error: Exception) -> str:
    kind = "" if isinstance(error, ValueError | FileNotFoundError) else f"{type(error).__name__}: "
    return kind + str(error)[:1000].partition("\n")[0]


def _watch(talk: Connection) -> None:
    """Forks the process that plays, and says how it ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (player := os.fork()):
        return _play(talk)
    status = os.waitstatus_to_exitcode(os.waitpid(player, 0)[1])
    talk.send_bytes(json.dumps({"ended": status}).encode())


def _warm_up() -> None:
    """What each library does at its first use, so that no export's first move pays for it."""
    import onnxruntime  # noqa: F401  (only now is its telemetry off)

    streams(np.zeros(1, np.uint64), 0)
    square = np.ones((128, 128), np.float32)
    torch.nn.Linear(128, 128)(torch.from_numpy(square @ square))
    gc.freeze()


def serve(control: socket.socket) -> None:
    """Each socket that comes over `control` gets a process. All end when `control` closes."""
    _warm_up()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.send(b"!")
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    try:
        while sockets := socket.recv_fds(control, 1, 1)[1]:
            if not os.fork():
                try:
                    control.close()
                    _watch(Connection(sockets[0]))
                finally:
                    os._exit(0)
            os.close(sockets[0])
    finally:
        os.killpg(0, signal.SIGKILL)  # it leads a session of its own
