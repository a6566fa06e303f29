"""covey's end of the process in which a submitted export plays."""

import atexit
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from covey.core.files import MEGABYTE
from covey.core.game import Game
from covey.evaluation.matches import Forfeit

#: Of CPU time, to read an export and again to set it up for a game. It is no part of a turn.
LOAD_SECONDS = 30.0
#: Past its time before an export is cut off in mid-move, since the kernel's timer is coarse.
_GRACE_SECONDS = 0.05
_SERVE = (
    "import socket, sys; from covey.evaluation.export_host import serve; "
    "serve(socket.socket(fileno=int(sys.argv[1])))"
)
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class ExportError(Forfeit):
    """The export raised an error, and did not pass a limit."""


@functools.cache
def _server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    """It lasts as long as this process."""
    ours, theirs = socket.socketpair()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(_THREADS, "1"),
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    atexit.register(server.wait)
    atexit.register(ours.close)  # which runs first
    if not ours.recv(1):
        raise OSError("the process for submitted exports did not start; see its error above")
    return server, ours


class ExportProcess:
    """It plays any number of games, one after another, until it forfeits or is closed."""

    def __init__(self, files: dict[str, bytes], path: Path, memory_mb: int) -> None:
        if _server()[0].poll() is not None:
            _server.cache_clear()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server()[1], [b"!"], [theirs.fileno()])
        self._talk, self.memory_mb = Connection(ours.detach()), memory_mb
        self._pid = json.loads(self._talk.recv_bytes())["pid"]
        self._talk.send((files, path, memory_mb * MEGABYTE))
        self._game: Game[Any] | None = None
        #: The CPU time of the last call, and the memory that the export held after it.
        self.seconds, self.bytes_held = 0.0, 0

    @property
    def closed(self) -> bool:
        return self._talk.closed

    def set_game(self, game: Game[Any]) -> None:
        """A failure here is not the export's."""
        import ray.cloudpickle

        if game is self._game:
            return
        try:
            recipe = ray.cloudpickle.dumps((game.source, game.options.given()))
            self.call("set_game", str(Path.cwd()), sys.path, recipe)
        except Exception as error:  # the user's objects may raise anything when pickled
            self.close()
            raise ValueError(
                f"{game.id} cannot be made in the process of a submitted export ({error}); give a "
                "class or function that makes it, or name exports that you trust directly"
            ) from None
        self._game = game

    def call(self, method: str, *arguments: Any, seconds: float | None = None) -> Any:
        """What `Host.method` returns. A `Forfeit` ends the process."""
        seconds = LOAD_SECONDS if seconds is None else seconds
        try:
            self._talk.send((method, arguments, seconds + _GRACE_SECONDS))
            reply = json.loads(self._talk.recv_bytes())
        except (EOFError, ConnectionError):
            reply = {"ended": -signal.SIGKILL}
        except BaseException:  # such as Ctrl-C, while it is at work
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self.close()
            raise
        self.seconds, self.bytes_held = reply.get("seconds", seconds), reply.get("bytes", 0)
        if "answer" in reply and self.seconds <= seconds:
            return reply["answer"]
        self.close()
        if "error" in reply:
            raise ExportError(reply["error"])
        if "memory" in reply:
            raise Forfeit(f"used more than {self.memory_mb:,} MB of memory")
        if "answer" in reply or reply["ended"] == -signal.SIGPROF:
            raise Forfeit(f"ran out of time: no answer within {seconds:.3g} s", "TIMEOUT")
        raise Forfeit(f"crashed with status {reply['ended']}")

    def close(self) -> None:
        """The process ends when it finds the socket closed."""
        self._talk.close()
        self._game = None
