"""The program that runs a submission, under whichever interpreter the submission needs.

So it uses only the standard library and the syntax of Python 3.8, and imports little, as it starts
once a game. It forks: the child loads the submission and answers each line of JSON with another,
and the parent, the warden, watches memory and clears up every process that the child leaves.
"""

from __future__ import annotations

import json
import os
import resource
import select
import signal
import sys
import time

TYPE_CHECKING = False  # importing typing would double the time to start
if TYPE_CHECKING:
    from typing import Any, BinaryIO

WATCH_SECONDS = 0.2
LEAVING_SECONDS = 1.0  # for the submission to end after its game, and again for its children
_PR_SET_CHILD_SUBREAPER = 36


class Struct(dict):
    """A dict whose keys are attributes too, as Kaggle's observations are."""

    def __init__(self, *args: Any, **entries: Any) -> None:
        super().__init__(*args, **entries)
        self.__dict__ = self

    def __reduce__(self) -> Any:
        return Struct, (dict(self),)


class KaggleArguments:
    """The first request brings the settings, and later ones the board as doubles in hex."""

    def decode(self, request: str) -> list[Any]:
        seen, *settings = json.loads(request)
        if settings:
            self.settings = dict(settings[0], __raw_path__=sys.argv[0])
        else:
            seen["halite"] = memoryview(bytes.fromhex(seen["halite"])).cast("d").tolist()
        return [Struct(seen), Struct(self.settings)]


def decode_array(item: dict[str, Any]) -> Any:
    if "__array__" not in item:
        return item
    import base64

    import numpy

    dtype, shape, data = item["__array__"]
    return numpy.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def encode_array(value: Any) -> Any:
    return value.tolist()


def load(setup: dict[str, Any]) -> tuple[str, Any]:
    """The name and the function that play. Kaggle takes the last callable that the file defines."""
    import random

    random.seed(setup["seed"])
    if setup["numpy"]:
        import numpy

        numpy.random.seed(setup["seed"] % 2**32)
    path = os.path.abspath(setup["main"])
    sys.argv = [path]
    sys.path.insert(0, os.getcwd())
    # A real module, so that dataclasses and pickle find what it defines.
    module = sys.modules["submission"] = type(sys)("submission")
    module.__file__ = path
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), vars(module))
    found = [item for item in vars(module).items() if callable(item[1])]
    if not setup["kaggle"]:
        found = [item for item in found if item[0] == "act"]
    if not found:
        raise NameError("the file defines no function " + ("agent" if setup["kaggle"] else "act"))
    return found[-1]


def play(setup: dict[str, Any], requests: BinaryIO, replies: BinaryIO) -> None:
    def send(reply: dict[str, Any]) -> None:
        try:
            line = json.dumps(reply, default=encode_array)
        except (AttributeError, TypeError, ValueError, RecursionError):
            line = json.dumps({"rubbish": repr(reply["action"])[:200]})
        replies.write(line.encode() + b"\n")
        replies.flush()

    decoder = KaggleArguments() if setup["kaggle"] else json.JSONDecoder(object_hook=decode_array)
    send({})  # the clock starts now: as on Kaggle, loading counts towards the first turn
    function = None
    for line in requests:
        reply = {"loading": function is None}  # type: dict[str, Any]
        try:
            if function is None:
                reply["callable"], function = load(setup)
                reply["loading"] = False
            arguments = decoder.decode(line.decode())
            if hasattr(function, "__code__"):
                arguments = arguments[: function.__code__.co_argcount]
            reply["action"] = function(*arguments)
        except Exception as error:
            import traceback

            traceback.print_exc()
            reply["error"] = [type(error).__name__, str(error)[:300]]
        send(reply)


def descendants() -> dict[int, int]:
    """The bytes of memory of each living process below this one."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open("/proc/" + name + "/stat", "rb") as stat:
                fields = stat.read().rpartition(b")")[2].split()
        except OSError:
            continue
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):  # a zombie can have threads
            size = int(fields[21]) * resource.getpagesize()
            children.setdefault(int(fields[1]), []).append((int(name), size))
    found, parents = {}, [os.getpid()]
    for parent in parents:
        for pid, size in children.pop(parent, ()):
            found[pid] = size
            parents.append(pid)
    return found


class Warden:
    def __init__(self, child: int, lifeline: int, memory: int) -> None:
        self.child, self.lifeline, self.memory = child, lifeline, memory
        self.status: int | None = None
        self.woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def anyone_left(self) -> bool:
        """Reap the processes that have ended. Orphans become the warden's children."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return True
                if pid == self.child:
                    self.status = status
        except ChildProcessError:
            return False

    def sleep(self, *others: int) -> list[int]:
        ready = select.select([self.woken, *others], [], [], WATCH_SECONDS)[0]
        if self.woken in ready:
            os.read(self.woken, 4096)
        return ready

    def watch(self) -> str:
        """Wait for the end of the game, and return what the submission did wrong, if anything."""
        while self.anyone_left() and self.status is None:
            if self.lifeline in self.sleep(self.lifeline):
                # A byte says that the game is over. Without one, covey gave up or was killed.
                return self.see_off() if os.read(self.lifeline, 1) else ""
            if sum(descendants().values()) > self.memory:
                return "memory"
        status = self.status or 0
        if os.WIFSIGNALED(status):
            return "was killed by signal " + str(os.WTERMSIG(status))
        return "exited with status " + str(os.WEXITSTATUS(status))

    def see_off(self) -> str:
        os.write(self.lifeline, b"\n")
        deadline = time.monotonic() + LEAVING_SECONDS
        while self.anyone_left() and self.status is None and time.monotonic() < deadline:
            self.sleep()
        if self.status is None:
            os.kill(self.child, signal.SIGKILL)
        deadline = time.monotonic() + LEAVING_SECONDS
        while self.anyone_left():
            if time.monotonic() > deadline and set(descendants()) - {self.child}:
                return "left a process running after its game"
            self.sleep()
        return ""

    def sweep(self) -> None:
        while self.anyone_left() and os.path.isdir("/proc"):
            for pid in descendants():
                try:  # noqa: SIM105
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            self.sleep()


def main() -> None:
    setup = json.loads(sys.argv[1])
    del sys.path[0]  # this file's folder, whose modules are covey's
    if setup["copy_from"]:
        import shutil

        shutil.copytree(setup["copy_from"], ".", dirs_exist_ok=True)
    talk, lifeline = setup["talk"], setup["lifeline"]
    # Ray kills the children of a worker that ends. The warden must outlive that to clear up.
    if os.fork():
        os.close(talk)
        os.close(lifeline)
        os.wait()
        os._exit(0)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if child:
        os.close(talk)
        warden = Warden(child, lifeline, setup["memory"])
        try:
            verdict = warden.watch()
            warden.sweep()
            os.write(lifeline, verdict.encode())
        finally:
            warden.sweep()
            os.killpg(0, signal.SIGKILL)
    os.close(lifeline)
    os.set_inheritable(talk, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (setup["file_bytes"],) * 2)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (setup["memory"],) * 2)
    play(setup, open(talk, "rb"), open(talk, "wb", closefd=False))  # noqa: SIM115


if __name__ == "__main__":
    main()
