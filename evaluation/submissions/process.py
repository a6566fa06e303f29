"""One submission's process for one game: its folder, its limits and its clock."""

import contextlib
import errno
import json
import math
import mmap
import os
import re
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from covey.core.files import MEGABYTE
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions import bubblewrap, confinement
from covey.evaluation.submissions.bundle import MAIN, Bundle
from covey.evaluation.submissions.clock import LOOK_SECONDS, Clock
from covey.evaluation.submissions.interpreters import BUILD_COMMAND, KAGGLE, find_interpreter

MAX_OUTPUT, MAX_REPLY = 16 * MEGABYTE, 16 * MEGABYTE
KEPT_OUTPUT = 32 * 1024  # of the start, and again of the end
_START_SECONDS, _STOP_SECONDS = 60, 10
#: Past its time before a submission is cut off in mid-turn, when the clock may be a little ahead.
_GRACE_SECONDS = 0.25
_CHUNK = 1 << 16
_NEEDS_OLD_PYTHON = re.compile(
    r"No module named '(kaggle_environments|pandas|scipy)|module 'numpy' has no attribute"
    r"|removed in the NumPy|inhomogeneous shape|from 'collections'|numpy\.core"
)
_MISSES_A_FILE = re.compile("FileNotFoundError|ModuleNotFoundError")


@dataclass(frozen=True)
class Limits:
    """What every submission of an evaluation is held to."""

    #: For each turn, and the reserve for a game that longer turns draw on. None is the game's own.
    turn_seconds: float | None = None
    overage_seconds: float | None = None
    memory_mb: int = 4096
    #: None confines with Landlock and seccomp, True with bubblewrap, and False not at all.
    sandbox: bool | None = None
    #: Paths to hide even if they lie among the system's or the interpreter's files.
    private: tuple[str, ...] = ()
    #: What it may add to its own files. Folders count as files.
    disk_mb: int = 1024
    files: int = 10_000
    #: Processes and threads at one time, the first included.
    processes: int = 512

    def __post_init__(self) -> None:
        if any(math.isnan(seconds or 0) for seconds in (self.turn_seconds, self.overage_seconds)):
            raise ValueError("a time limit is not a number; give it in seconds")
        for name in ("disk_mb", "files", "processes"):
            if type(limit := getattr(self, name)) is not int or not 1 <= limit < 2**40:
                raise ValueError(f"{name}={limit!r} is no limit; give a whole number from 1")

    def require_support(self) -> None:
        """Refuse if this machine cannot run code, or confine it as asked."""
        confinement.require_posix()
        if self.sandbox is None:
            confinement.require_confinement()
        elif self.sandbox:
            bubblewrap.require_bubblewrap()


@dataclass(frozen=True)
class Submission:
    """Somebody's code, as the source of a `PlayerSpec`."""

    bundle: Bundle
    python: str | None
    kind: str  # the protocol by which it is called

    def identity(self) -> list[Any]:
        return [self.bundle.digest(), self.python]

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Any, settings: Mapping[str, Any]) -> NoReturn:
        raise ValueError("submitted code plays only in a process of its own; use `covey evaluate`")


class Process:
    """Raises `Forfeit` when the submission breaks a rule. Always `close` it.

    `protocol` is the module of bot_runtime that calls the submission.
    """

    def __init__(self, submission: Submission, protocol: str, limits: Limits, seed: int) -> None:
        limits.require_support()  # on a cluster, this may be another machine
        self.submission, self.limits = submission, limits
        #: The name of the function that plays, once it is loaded.
        self.callable: str | None = None
        #: In bytes, once it has finished.
        self.peak_memory = 0
        self._head, self._tail, self._printed = bytearray(), bytearray(), 0
        self._received, self._verdict = bytearray(), bytearray()
        self._ready = False
        with contextlib.ExitStack() as stack:
            self._clock = stack.enter_context(contextlib.closing(Clock()))
            self._start(stack, protocol, seed)
            self._cleanup = stack.pop_all()

    def _start(self, stack: contextlib.ExitStack, protocol: str, seed: int) -> None:
        bundle = self.submission.bundle
        folder = stack.enter_context(_own_folder())
        bundle.unpack(folder)
        self._talk, their_talk = map(stack.enter_context, socket.socketpair())
        self._lifeline, their_lifeline = map(stack.enter_context, socket.socketpair())
        host = {
            "main": bundle.main,
            "protocol": protocol,
            "seed": seed,
            "numpy": bundle.mentions("numpy"),
            "multiprocessing": bundle.mentions("multiprocessing"),
            "confined": self.limits.sandbox is None,
            "talk": their_talk.fileno(),
        }
        command, environment = self._command(folder, host, their_lifeline.fileno())
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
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

    def _command(
        self, folder: Path, host: dict[str, Any], lifeline: int
    ) -> tuple[list[str], dict[str, str]]:
        """What starts the warden, and in which environment."""
        limits, ours = self.limits, find_interpreter(None)
        python = find_interpreter(self.submission.python)
        private = (*limits.private, str(folder.parent))
        # The kernel's own limits lie a little further, so that the warden sees ours passed.
        room = (limits.disk_mb + 1) * MEGABYTE
        setup = {
            "host": host,
            "talk": host["talk"],
            "lifeline": lifeline,
            "limits": {
                "memory": limits.memory_mb * MEGABYTE,
                "disk": limits.disk_mb * MEGABYTE,
                "files": limits.files,
                "processes": limits.processes,
            },
            "file_bytes": room,
            "mounts": (),
        } | dict.fromkeys(("command", "confinement", "copy_from"))
        prefix, runtime, home, scratch = [], confinement.RUNTIME, str(folder), str(folder)
        if limits.sandbox is None:
            setup["confinement"] = confinement.confinement_rules(python.folders, private, folder)
        elif limits.sandbox:
            runtime, home, scratch = bubblewrap.RUNTIME, bubblewrap.HOME, "/tmp"
            setup["copy_from"], setup["mounts"] = bubblewrap.SUBMISSION, bubblewrap.SCRATCH
            setup["confinement"] = confinement.sandbox_rules(home)
            room += sum(len(data) + mmap.PAGESIZE for data in self.submission.bundle.files.values())
            files = {bubblewrap.SUBMISSION: folder, str(runtime): confinement.RUNTIME}
            prefix = bubblewrap.command(ours.folders + python.folders, private, files, room)
        flags = ["-P", "-s", "-u"]
        if python.program != ours.program:
            code = confinement.runtime_code("host", f"main({host!a})", runtime.parent)
            setup["command"], flags = [python.program, "-s", "-u", "-c", code], ["-I", "-S"]
        code = confinement.runtime_code("warden", "main()", runtime.parent)
        command = [*prefix, sys.executable, *flags, "-c", code, confinement.encode(setup)]
        return command, _environment(python.program, home, scratch)

    def ask(self, arguments: bytes, free: float, seconds: float) -> tuple[Any, float]:
        """What the submission returns for a JSON list of `arguments`, and the time that it used.

        It has `seconds`, of which the first `free` cost it nothing.
        """
        if not self._ready:
            self._clock.start_turn()
            self._reply(b"", _START_SECONDS)
            self._clock.attach(self._process.pid)
            self._ready = True
        self._clock.start_turn()
        reply = self._reply(arguments + b"\n", seconds)
        took = self._clock.end_turn(free)
        self.callable = self.callable or str(reply.get("callable", ""))[:100] or None
        if "error" in reply:
            raise Forfeit(self._explain(reply))
        if "action" not in reply:
            raise Forfeit(
                f"returned {str(reply.get('rubbish'))[:200]}, which is no action", "INVALID"
            )
        return reply["action"], took

    def _reply(self, request: bytes, seconds: float) -> dict[str, Any]:
        unsent, searched, next_look = memoryview(request), 0, LOOK_SECONDS
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if unsent:
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    unsent = unsent[self._talk.send(unsent) :]
            if self._clock.elapsed() >= next_look:
                if self._clock.used() > seconds + _GRACE_SECONDS and not self._clock.is_starved():
                    raise Forfeit(f"ran out of time: no answer within {seconds:.3g} s", "TIMEOUT")
                next_look = self._clock.elapsed() + LOOK_SECONDS
            self._clock.listening()
            self._listen(0.001 if unsent else LOOK_SECONDS)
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
        return self._excess(reason) or reason

    def _excess(self, name: str) -> str | None:
        """The reason for a forfeit, if the warden has a limit of that name."""
        return {
            "memory": f"used more than {self.limits.memory_mb:,} MB of memory",
            "disk": f"wrote more than {self.limits.disk_mb:,} MB of files",
            "files": f"made more than {self.limits.files:,} files",
            "processes": f"ran more than {self.limits.processes:,} processes and threads",
            "hidden": "made a folder or process unreadable, so its files could not be counted",
        }.get(name)

    def _explain(self, reply: dict[str, Any]) -> str:
        error = reply["error"]
        cause = ": ".join(map(str, error)) if isinstance(error, list) else str(error)
        if "MemoryError" in cause.partition(":")[0]:
            return str(self._excess("memory"))
        full = (errno.EFBIG, errno.ENOSPC) if self.limits.sandbox else (errno.EFBIG,)
        if any(cause.startswith(f"OSError: [Errno {number}]") for number in full):
            return str(self._excess("disk"))
        first_line = cause[:400].partition("\n")[0]
        reason = f"{'failed to load:' if reply.get('loading') else 'raised'} {first_line}"
        if where := reply.get("where"):
            reason += f" at {str(where)[:300]}"
        if _NEEDS_OLD_PYTHON.search(cause) and self.submission.python != KAGGLE:
            reason += f" (it needs Kaggle's Python: run `{BUILD_COMMAND}`, add `--python {KAGGLE}`)"
        elif bubblewrap.HOME in cause and not self.limits.sandbox:
            reason += " (only --sandbox gives it Kaggle's folder)"
        elif _MISSES_A_FILE.match(cause) and self.submission.bundle.alone:
            reason += f" (a lone file gets nothing beside it; submit a folder with {MAIN})"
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
        self.peak_memory = self._clock.peak_memory()
        self._clock.resume()
        with contextlib.suppress(OSError):
            self._lifeline.send(b"!")
        self._wait(lambda: bool(self._verdict))
        if self._verdict.startswith(b"\n"):  # the warden now expects the exit
            with contextlib.suppress(OSError):
                self._talk.shutdown(socket.SHUT_WR)
            self._wait(lambda: False)
            if reason := self._wardens_reason():
                raise Forfeit(reason)
        elif excess := self._excess(self._verdict.decode(errors="replace")):
            raise Forfeit(excess)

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


@contextlib.contextmanager
def _own_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="covey-bot-")).resolve()
    try:
        yield folder
    finally:
        try:
            shutil.rmtree(folder)
        except (OSError, RecursionError):
            # TemporaryDirectory would follow the submission's links when it resets permissions.
            for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*command, folder], capture_output=True)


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
