"""One submission's process for one game: its folder, its limits and its clock."""

import contextlib
import json
import math
import os
import re
import selectors
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from covey.core.files import MEGABYTE
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions import sandbox
from covey.evaluation.submissions.bundle import Bundle
from covey.evaluation.submissions.interpreters import BUILD_COMMAND, KAGGLE, find_interpreter

MAX_OUTPUT, MAX_REPLY, MAX_FILE = 16 * MEGABYTE, 16 * MEGABYTE, 1024 * MEGABYTE
KEPT_OUTPUT = 32 * 1024  # of the start, and again of the end
_START_SECONDS, _STOP_SECONDS = 60, 10
_CHUNK = 1 << 16
_HOST = Path(__file__).with_name("host.py")
_NEEDS_OLD_PYTHON = re.compile(
    r"No module named '(kaggle_environments|pandas|scipy)|module 'numpy' has no attribute"
    r"|removed in the NumPy|inhomogeneous shape|from 'collections'|numpy\.core"
)


@dataclass(frozen=True)
class Limits:
    """What every submission of an evaluation is held to."""

    #: For each turn, and the reserve for a game that longer turns draw on. None is the game's own.
    turn_seconds: float | None = None
    overage_seconds: float | None = None
    memory_mb: int = 4096
    sandbox: bool = False
    #: Paths that a sandbox must hide even if they lie among the system's files.
    private: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(math.isnan(seconds or 0) for seconds in (self.turn_seconds, self.overage_seconds)):
            raise ValueError("a time limit is not a number; give it in seconds")


@dataclass(frozen=True)
class Submission:
    bundle: Bundle
    python: str | None
    kaggle: bool  # whether it is loaded and called as Kaggle does, and not by its `act`


class Process:
    """Raises `Forfeit` when the submission breaks a rule. Always `close` it."""

    def __init__(self, submission: Submission, limits: Limits, seed: int) -> None:
        self.submission, self.limits = submission, limits
        #: The name of the function that plays, once it is loaded.
        self.callable: str | None = None
        self._head, self._tail, self._printed = bytearray(), bytearray(), 0
        self._received, self._verdict = bytearray(), bytearray()
        self._ready = False
        with contextlib.ExitStack() as stack:
            self._start(stack, seed)
            self._cleanup = stack.pop_all()

    def _start(self, stack: contextlib.ExitStack, seed: int) -> None:
        bundle, limits = self.submission.bundle, self.limits
        python = find_interpreter(self.submission.python)
        scratch = tempfile.TemporaryDirectory(prefix="covey-bot-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        bundle.unpack(folder)
        self._talk, their_talk = map(stack.enter_context, socket.socketpair())
        self._lifeline, their_lifeline = map(stack.enter_context, socket.socketpair())
        setup = {
            "main": bundle.main,
            "kaggle": self.submission.kaggle,
            "seed": seed,
            "numpy": bundle.mentions("numpy"),
            "memory": limits.memory_mb * MEGABYTE,
            "file_bytes": MAX_FILE,
            "talk": their_talk.fileno(),
            "lifeline": their_lifeline.fileno(),
            "copy_from": sandbox.SUBMISSION if limits.sandbox else None,
        }
        prefix, host, home = [], str(_HOST), str(folder)
        if limits.sandbox:
            files = {sandbox.SUBMISSION: folder, sandbox.HOST: _HOST}
            prefix = sandbox.sandbox_command(python.folders, limits.private, files, MAX_FILE)
            host, home = sandbox.HOST, sandbox.HOME
        self._process = subprocess.Popen(
            [*prefix, python.program, "-s", "-u", host, json.dumps(setup)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=_environment(python.program, home, "/tmp" if limits.sandbox else home),
            pass_fds=(their_talk.fileno(), their_lifeline.fileno()),
            start_new_session=True,
        )
        stack.enter_context(self._process)
        stack.callback(self._kill)
        their_talk.close()
        their_lifeline.close()
        self._talk.setblocking(False)
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._selector.register(self._talk, selectors.EVENT_READ, self._received.extend)
        self._selector.register(self._lifeline, selectors.EVENT_READ, self._verdict.extend)
        assert self._process.stdout
        self._selector.register(self._process.stdout, selectors.EVENT_READ, self._keep_output)

    def ask(self, arguments: bytes, seconds: float) -> tuple[Any, float]:
        """What the submission returns for a JSON list of `arguments`, and how long it took."""
        if not self._ready:
            self._reply(b"", _START_SECONDS)
            self._ready = True
        began = time.perf_counter()
        reply = self._reply(arguments + b"\n", seconds)
        took = time.perf_counter() - began
        self.callable = self.callable or str(reply.get("callable", ""))[:100] or None
        if "error" in reply:
            raise Forfeit(self._explain(reply))
        if "action" not in reply:
            raise Forfeit(
                f"returned {str(reply.get('rubbish'))[:200]}, which is no action", "INVALID"
            )
        return reply["action"], took

    def _reply(self, request: bytes, seconds: float) -> dict[str, Any]:
        deadline, unsent, searched = time.monotonic() + seconds, memoryview(request), 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if unsent:
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    unsent = unsent[self._talk.send(unsent) :]
            if (left := deadline - time.monotonic()) <= 0:
                raise Forfeit(f"ran out of time: no answer within {seconds:.3g} s", "TIMEOUT")
            self._listen(min(left, 0.001) if unsent else left)
            if self._printed > MAX_OUTPUT:
                raise Forfeit(f"printed more than {MAX_OUTPUT // MEGABYTE} MB")
            if len(self._received) > MAX_REPLY:
                raise Forfeit(f"returned more than {MAX_REPLY // MEGABYTE} MB")
            if self._warden_is_done() and b"\n" not in self._received:
                raise Forfeit(self._wardens_reason() or "was killed")
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict):
                return reply
        raise Forfeit("returned something that is no action", "INVALID")

    def _listen(self, seconds: float) -> bool:
        events = self._selector.select(seconds)
        for key, _ in events:
            try:
                data = os.read(key.fd, _CHUNK)
            except ConnectionError:
                data = b""
            if data:
                key.data(data)
            else:
                self._selector.unregister(key.fileobj)
        return bool(events)

    def _warden_is_done(self) -> bool:
        # bubblewrap keeps its own end of the lifeline until all in the sandbox have ended.
        return self._lifeline not in self._selector.get_map()

    def _wardens_reason(self) -> str:
        reason = self._verdict.decode(errors="replace").strip()[:200]
        return self._out_of_memory() if reason == "memory" else reason

    def _out_of_memory(self) -> str:
        return f"used more than {self.limits.memory_mb:,} MB of memory"

    def _explain(self, reply: dict[str, Any]) -> str:
        error = reply["error"]
        cause = ": ".join(map(str, error)) if isinstance(error, list) else str(error)
        if "MemoryError" in cause.partition(":")[0]:
            return self._out_of_memory()
        first_line = cause[:400].partition("\n")[0]
        reason = f"{'failed to load:' if reply.get('loading') else 'raised'} {first_line}"
        if _NEEDS_OLD_PYTHON.search(cause) and self.submission.python != KAGGLE:
            reason += f" (it needs Kaggle's Python: run `{BUILD_COMMAND}`, add `--python {KAGGLE}`)"
        return reason

    def _keep_output(self, data: bytes) -> None:
        room = KEPT_OUTPUT - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-KEPT_OUTPUT]
        self._printed += len(data)

    @property
    def log(self) -> str:
        skipped = self._printed - len(self._head) - len(self._tail)
        gap = f"\n[{skipped:,} bytes left out]\n".encode() if skipped else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def finish(self) -> None:
        """Let it end by itself after a whole game. It must leave nothing running."""
        with contextlib.suppress(OSError):
            self._lifeline.send(b"!")
        self._wait(lambda: bool(self._verdict))
        if self._verdict.startswith(b"\n"):  # the warden now expects the exit
            with contextlib.suppress(OSError):
                self._talk.shutdown(socket.SHUT_WR)
            self._wait(lambda: False)
            if reason := self._wardens_reason():
                raise Forfeit(reason)

    def _wait(self, enough: Callable[[], bool]) -> None:
        """Until there is `enough`, or the warden has ended."""
        deadline = time.monotonic() + _STOP_SECONDS
        while not (enough() or self._warden_is_done()) and time.monotonic() < deadline:
            self._listen(deadline - time.monotonic())
            self._received.clear()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """End every process of the submission, and remove its folder."""
        with self._cleanup:
            if self._lifeline.fileno() < 0:
                return
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
            self._wait(lambda: False)
            for _ in range(4):  # its last words
                self._listen(0)


def _environment(python: str, home: str, scratch: str) -> dict[str, str]:
    """Nothing of covey's own environment, which may hold secrets."""
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys(threads, "1") | {
        "PATH": os.pathsep.join([str(Path(python).parent), "/usr/local/bin", "/usr/bin", "/bin"]),
        "HOME": home,
        "USER": "player",
        "TMPDIR": scratch,
        "LANG": "C.UTF-8",
        "PYTHONHASHSEED": "0",  # or the order of a set would differ from run to run
        "PYTHONDONTWRITEBYTECODE": "1",
    }
