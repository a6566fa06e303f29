"""Starts a submission under its limits, watches its memory, and clears up every process it leaves.

This runs under covey's own interpreter, so that another one starts only once it is confined.
"""

from __future__ import annotations

import _signal as signal  # the public modules take longer to import than all the rest
import _socket as socket
import marshal
import os
import resource
import select
import sys
import time

from . import TYPE_CHECKING
from .broker import Broker
from .confine import call, confine
from .family import Family, stat_of

if TYPE_CHECKING:
    from typing import Any

WATCH_SECONDS = 0.2
LEAVING_SECONDS = 1.0  # for the submission to end after its game, and again for its children
_PR_SET_CHILD_SUBREAPER = 36


class Warden:
    def __init__(
        self, child: int, family: Family, broker: Broker | None, lifeline: int, memory: int
    ) -> None:
        self.child, self.family, self.broker = child, family, broker
        self.lifeline, self.memory = lifeline, memory
        self.status: int | None = None
        self.woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.events = select.poll()
        for source in (self.woken, lifeline, *([broker.listener] if broker else [])):
            self.events.register(source, select.POLLIN)

    def descendants(self) -> dict[int, int]:
        """The bytes of memory of each living process below this one."""
        stats = {pid: stat_of(pid) for pid in self.family.below(os.getpid())}
        return {
            pid: int(fields[21]) * resource.getpagesize()
            for pid, fields in stats.items()
            if fields and (fields[0] != b"Z" or int(fields[17]) > 1)  # a zombie can have threads
        }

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

    def sleep(self) -> bool:
        """Until something happens. Whether it was word from covey, which comes only once."""
        ready = dict(self.events.poll(WATCH_SECONDS * 1000))
        if self.woken in ready:
            os.read(self.woken, 4096)
        if self.broker and self.broker.listener in ready:
            if ready[self.broker.listener] & select.POLLIN:
                self.broker.answer()
            else:
                self.events.unregister(self.broker.listener)
        if self.lifeline in ready:
            self.events.unregister(self.lifeline)
        return self.lifeline in ready

    def watch(self) -> str:
        """Wait for the end of the game, and return what the submission did wrong, if anything."""
        weighed = time.monotonic()
        while self.anyone_left() and self.status is None:
            if self.sleep():
                # A byte says that the game is over. Without one, covey gave up or was killed.
                return self.see_off() if os.read(self.lifeline, 1) else ""
            if time.monotonic() >= weighed + WATCH_SECONDS:
                weighed = time.monotonic()
                if sum(self.descendants().values()) > self.memory:
                    return "memory"
        status = self.status or 0
        if os.WIFSIGNALED(status):
            return f"was killed by signal {os.WTERMSIG(status)}"
        return f"exited with status {os.WEXITSTATUS(status)}"

    def see_off(self) -> str:
        os.write(self.lifeline, b"\n")
        deadline = time.monotonic() + LEAVING_SECONDS
        while self.anyone_left() and self.status is None and time.monotonic() < deadline:
            self.sleep()
        if self.status is None:
            # It may only be short of a CPU, and so not have stopped its helpers yet.
            if stat_of(self.child)[:1] == [b"R"]:
                return ""
            os.kill(self.child, signal.SIGKILL)
        deadline = time.monotonic() + LEAVING_SECONDS
        while self.anyone_left():
            if time.monotonic() > deadline and set(self.descendants()) - {self.child}:
                return "left a process running after its game"
            self.sleep()
        return ""

    def sweep(self) -> None:
        while self.anyone_left() and os.path.isdir("/proc"):
            for pid in self.descendants():
                try:  # noqa: SIM105
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            self.sleep()


def main() -> None:
    setup = marshal.loads(bytes.fromhex(sys.argv[1]))
    talk, lifeline, rules = setup["talk"], setup["lifeline"], setup["confinement"]
    if setup["copy_from"]:
        import shutil

        shutil.copytree(setup["copy_from"], ".", dirs_exist_ok=True)
    # Ray kills the children of a worker that ends. The warden must outlive that to clear up.
    if os.fork():
        os.close(talk)
        os.close(lifeline)
        os.wait()
        os._exit(0)
    if sys.platform == "linux":
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    family, (ours, theirs) = Family(), socket.socketpair()
    if not (child := os.fork()):
        os.close(lifeline)
        ours.close()
        return _play(setup, theirs)
    try:
        os.close(talk)
        theirs.close()
        broker = None
        for _, _, listener in ours.recvmsg(1, socket.CMSG_LEN(4))[1]:
            broker = Broker(int.from_bytes(listener, sys.byteorder), rules["calls"], rules["home"])
        warden = Warden(child, family, broker, lifeline, setup["memory"])
        try:
            verdict = warden.watch()
        finally:
            warden.sweep()
        os.write(lifeline, verdict.encode())
    finally:
        os.killpg(0, signal.SIGKILL)


def _play(setup: dict[str, Any], to_warden: Any) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (setup["file_bytes"],) * 2)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (setup["memory"],) * 2)
    if setup["confinement"]:
        listener = confine(setup["confinement"])
        passed = socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder)
        to_warden.sendmsg([b"!"], [passed])
        os.close(listener)
    to_warden.close()
    if setup["command"]:
        os.execv(setup["command"][0], setup["command"])
    from . import host

    host.main(setup["host"])


def run_confined() -> None:
    """Become a command that needs no warden, or with none only show that confining works."""
    os.close(confine(marshal.loads(bytes.fromhex(sys.argv[1]))))
    if command := sys.argv[2:]:
        os.execv(command[0], command)
