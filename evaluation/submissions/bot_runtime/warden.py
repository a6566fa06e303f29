"""Starts a submission under its limits, watches what it uses, and ends every process it leaves.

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
from .family import stat_of
from .usage import Excess, Usage

if TYPE_CHECKING:
    from typing import Any

WATCH_SECONDS = 0.2
_MOST_OPEN = 4096  # files in a process, each of which the warden looks at
LEAVING_SECONDS = 1.0  # for the submission to end after its game, and again for its children
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


class Warden:
    def __init__(self, child: int, usage: Usage, broker: Broker | None, lifeline: int) -> None:
        self.child, self.usage, self.broker, self.lifeline = child, usage, broker, lifeline
        self.checked = time.monotonic()
        self.status: int | None = None
        self.woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.events = select.poll()
        for source in (self.woken, lifeline, *([broker.listener] if broker else [])):
            self.events.register(source, select.POLLIN)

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
        elif time.monotonic() >= self.checked + WATCH_SECONDS:
            self.usage.check()
            self.checked = time.monotonic()
        return self.lifeline in ready

    def watch(self) -> str:
        """Wait for the end of the game, and return what the submission did wrong, if anything."""
        while self.anyone_left() and self.status is None:
            if self.sleep():
                # A byte says that the game is over. Without one, covey gave up or was killed.
                return self.see_off() if os.read(self.lifeline, 1) else ""
        status = self.status or 0
        if os.WIFSIGNALED(status):
            return f"was killed by signal {os.WTERMSIG(status)}"
        return f"exited with status {os.WEXITSTATUS(status)}"

    def see_off(self) -> str:
        self.usage.check()  # a whole game may fit between two checks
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
            if time.monotonic() > deadline and set(self.usage.processes()) - {self.child}:
                return "left a process running after its game"
            self.sleep()
        return ""

    def sweep(self) -> None:
        """The broker no longer answers, so a confined submission starts no more processes."""
        woken = select.poll()
        woken.register(self.woken, select.POLLIN)
        while self.anyone_left() and stat_of(os.getpid()):
            for pid in self.usage.processes():
                try:  # noqa: SIM105
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            if woken.poll(WATCH_SECONDS * 1000):
                os.read(self.woken, 4096)


def main() -> None:
    setup = marshal.loads(bytes.fromhex(sys.argv[1]))
    talk, lifeline, rules = setup["talk"], setup["lifeline"], setup["confinement"]
    if setup["copy_from"]:
        import shutil

        shutil.copytree(setup["copy_from"], ".", dirs_exist_ok=True)
    # Ray kills the children of a worker that ends. The warden must outlive that to clear up.
    # In a sandbox it is the first process, which no other there can signal, and all end with it.
    if os.getpid() != 1 and os.fork():
        os.close(talk)
        os.close(lifeline)
        os.wait()
        os._exit(0)
    if sys.platform == "linux":
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    usage = Usage(setup["limits"], setup["mounts"], strict=setup["host"]["confined"])
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        os.close(lifeline)
        ours.close()
        return _play(setup, theirs)
    try:
        os.close(talk)
        theirs.close()
        if setup["mounts"]:  # or the submission could trace it
            call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
        broker = None
        for _, _, listener in ours.recvmsg(1, socket.CMSG_LEN(4))[1]:
            broker = Broker(int.from_bytes(listener, sys.byteorder), rules, usage.admit)
        warden = Warden(child, usage, broker, lifeline)
        try:
            verdict = warden.watch()
        except Excess as excess:
            verdict = str(excess)
        finally:
            warden.sweep()
        os.write(lifeline, verdict.encode())
    finally:
        os.killpg(0, signal.SIGKILL)


def _play(setup: dict[str, Any], to_warden: Any) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (setup["file_bytes"],) * 2)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (setup["limits"]["memory"],) * 2)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, _MOST_OPEN), min(hard, _MOST_OPEN)))
    listener = None
    if rules := setup["confinement"]:
        try:
            listener = confine(rules)
        except OSError:
            if not setup["mounts"]:  # --sandbox also serves kernels that refuse a listener
                raise
    if listener is not None:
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
