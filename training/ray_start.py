"""Starting Ray so that it talks to nothing off this machine."""

import atexit
import functools
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from covey.core import ray_compat
from covey.envs import register_envs

_CONNECT_SECONDS = 5


def start_ray(num_cpus: int | None = None, address: str | None = None, **init_options: Any) -> None:
    """Start a Ray that listens on loopback only, or join the cluster at `address`.

    A plain `ray.init()` listens on every interface and asks the cloud metadata addresses where it
    is. A Ray that is already running is left as it is. Either way the games are registered with
    Tune. `init_options` go to `ray.init`.
    """
    if not ray.is_initialized():
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        init_options = {"logging_level": logging.ERROR} | init_options
        if address := cluster_address(address):
            _join(address, init_options)
        else:
            _start_locally(num_cpus, init_options)
    register_envs()


def local_cpus() -> int:
    """The CPUs that this process may use, given its container's limit and its affinity."""
    limit = max(1, ray_compat.container_cpus())
    return min(limit, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else limit


def cluster_address(address: str | None) -> str | None:
    """The cluster to join, or None for a Ray of our own."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def _join(address: str, init_options: dict[str, Any]) -> None:
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            url = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((url.hostname, url.port or 0), _CONNECT_SECONDS).close()
        ray.init(address, **init_options)
    except OSError:
        raise ValueError(f"no Ray cluster answers at {address}; give it as HOST:PORT") from None


def _start_locally(num_cpus: int | None, init_options: dict[str, Any]) -> None:
    available = local_cpus()
    if num_cpus is not None and not 1 <= num_cpus <= available:
        raise ValueError(f"num_cpus={num_cpus}, but this machine has {available} CPUs; lower it")

    ray_compat.keep_to_loopback()
    # Tune waits for ever for CPUs that do not exist, and by default says so after a minute.
    os.environ.setdefault("TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S", "3")
    # Ray would lower its workers' priority by 15, and any other busy program would starve them.
    os.environ.setdefault("RAY_worker_niceness", "0")
    home = _private_home()
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if "RAY_AUTH_TOKEN" not in os.environ:
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(home / "token"))
    ray_compat.read_token_settings()

    real_home, name = str(Path.home()), "USERPROFILE" if sys.platform == "win32" else "HOME"
    runtime_env = dict(init_options.pop("runtime_env", None) or {})
    runtime_env["env_vars"] = {name: real_home} | runtime_env.get("env_vars", {})
    os.environ[name] = str(home)
    try:
        options = {"include_dashboard": False} | init_options
        ray.init("local", num_cpus=num_cpus or available, runtime_env=runtime_env, **options)
    finally:
        os.environ[name] = real_home


@functools.cache
def _private_home() -> Path:
    """Ray skips the metadata query only if it finds a cluster config in its home folder."""
    home = Path(tempfile.mkdtemp(prefix="covey-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / "token").touch(0o600)
    (home / "token").write_text(secrets.token_hex(32))
    return home
