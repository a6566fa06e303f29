"""Shows covey's own modules the standard library as Windows has it. Libraries see the real one."""

import builtins
import sys

ABSENT = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "_posixshmem"}
#: The starts of the names that these modules lack there.
LACKING = {
    "os": """fork register_at_fork killpg getpg setpg setsid getsid getuid geteuid getgid getegid
        pread pwrite sched_ statvfs sysconf uname nice getloadavg getpriority setpriority chown
        fchown fchmod mkfifo set_blocking pipe2 posix_ memfd_ wait3 wait4 waitid WIF WNOHANG PRIO_
        O_ACCMODE O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_PATH""",
    "signal": """SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGPROF SIGQUIT SIGSTOP SIGUSR
        SIGVTALRM SIGX ITIMER_ alarm setitimer getitimer pause pthread_ sigwait""",
    "select": "poll epoll POLL EPOLL",
    "socket": "AF_UNIX CMSG_ SCM_ send_fds recv_fds",
    "time": "clock_get CLOCK_ tzset",
}


class Masked:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith(tuple(LACKING.get(self._module.__name__, "").split())):
            raise AttributeError(f"on Windows, {self._module.__name__} has no {name}")
        return "win32" if (self._module, name) == (sys, "platform") else getattr(self._module, name)


def pretend():
    """Call before covey is imported. It lasts as long as the process."""
    real = builtins.__import__

    def masked_import(name, globals=None, locals=None, fromlist=(), level=0):
        ours = not level and (globals or {}).get("__name__", "").startswith("covey.")
        if ours and name in ABSENT:
            raise ModuleNotFoundError(f"on Windows, there is no {name}")
        module = real(name, globals, locals, fromlist, level)
        return Masked(module) if ours and name in (*LACKING, "sys") else module

    builtins.__import__ = masked_import
