import ipaddress
import json
import socket
import subprocess
import sys

import pytest
import ray

from covey.training import ray_start, start_ray

SPY = """
import importlib.util, json, os, pathlib, sys, ray
from ray._private import services

# By its file, which spares this process the import of RLlib and torch.
spec = importlib.util.spec_from_file_location("ray_start", sys.argv[1])
spec.loader.exec_module(ray_start := importlib.util.module_from_spec(spec))

def init(address, **options):
    token = pathlib.Path(os.environ["RAY_AUTH_TOKEN_PATH"])
    print(json.dumps({
        "address": address,
        "node": services.get_node_ip_address(),
        "bootstrap": (pathlib.Path.home() / "ray_bootstrap_config.yaml").read_text().strip(),
        "token_mode": oct(token.stat().st_mode & 0o777),
        "worker_home": options["runtime_env"]["env_vars"]["HOME"],
        "dashboard": options["include_dashboard"],
        "env": [os.environ[f"RAY_{n}"] for n in
                ("USAGE_STATS_ENABLED", "ENABLE_WINDOWS_OR_OSX_CLUSTER", "AUTH_MODE")],
    }))

ray.init, ray_start.register_envs = init, lambda: None
ray_start.start_ray()
print(json.dumps(os.environ["HOME"]))
"""


def test_its_settings_hold_even_when_ray_was_imported_first(tmp_path):
    env = {"HOME": str(tmp_path), "RAY_ENABLE_AUTO_CONNECT": "0"}
    run = subprocess.run(
        [sys.executable, "-c", SPY, ray_start.__file__], env=env, capture_output=True, check=True
    )
    during, home_after = map(json.loads, run.stdout.splitlines())
    assert during == {
        "address": "local",
        "node": "127.0.0.1",
        "bootstrap": "{}",
        "token_mode": "0o600",
        "worker_home": str(tmp_path),
        "dashboard": False,
        "env": ["0", "0", "token"],
    }
    assert home_after == str(tmp_path)


def test_a_running_ray_listens_on_loopback_only(ray_running):
    import psutil  # Ray brings its own

    assert ray.get(ray.remote(lambda: 1).remote()) == 1
    hosts = [
        ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
    ]
    assert hosts and all(host.is_loopback for host in hosts)


def test_a_running_ray_is_left_alone(ray_running):
    node = ray.get_runtime_context().get_node_id()
    start_ray(num_cpus=1)
    assert ray.get_runtime_context().get_node_id() == node


def test_more_cpus_than_the_machine_has_are_refused(monkeypatch):
    monkeypatch.setattr(ray_start.ray, "is_initialized", lambda: False)
    with pytest.raises(ValueError, match=r"this machine has \d+ CPUs"):
        start_ray(num_cpus=100_000)


def test_an_address_where_nothing_listens_is_refused(monkeypatch):
    monkeypatch.setattr(ray_start.ray, "is_initialized", lambda: False)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="no Ray cluster answers"):
            start_ray(address=f"127.0.0.1:{silent.getsockname()[1]}")


def test_the_address_local_does_not_bypass_the_safe_start(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert ray_start.cluster_address(None) is ray_start.cluster_address("local") is None
