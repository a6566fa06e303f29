"""Two hosts, as network namespaces joined by a cable. They share only the installed code."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from submissions import SHORT, WANDERER, wanderers, write
from trials import experiment, results, untimed, wait_until

from covey.training import ray_start

pytestmark = [pytest.mark.faults, pytest.mark.skipif(os.geteuid(), reason="namespaces need root")]
RAY, COVEY = (str(Path(sys.executable).with_name(name)) for name in ("ray", "covey"))
HEAD = "10.77.0.1:6379"
#: As in Docker, /dev/shm has 64 MB. A home with this file keeps Ray from asking a cloud who it is.
BOOT = """
mount -t tmpfs tmpfs /tmp && mount -t tmpfs -o size=64m tmpfs /dev/shm && ip link set lo up &&
mkdir /tmp/home /tmp/work && echo {} > /tmp/home/ray_bootstrap_config.yaml && echo up &&
exec sleep infinity"""


class Host:
    """Its own network, files under /tmp, shared memory and processes."""

    def __init__(self, address):
        apart = "--net --mount --ipc --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
        self._outer = subprocess.Popen(
            ["unshare", *apart, "sh", "-c", BOOT], stdout=subprocess.PIPE
        )
        assert self._outer.stdout.readline() == b"up\n"
        pid = self._outer.pid
        self.pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        # Without its namespace, the other end of the cable would vanish too.
        self._network = Path(f"/proc/{self.pid}/ns/net").open()  # noqa: SIM115
        self.address, self.work = address, Path(f"/proc/{self.pid}/root/tmp/work")

    def start(self, *command):
        env = os.environ | {"HOME": "/tmp/home", "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_AUTH_MODE": "token"}
        env |= {"RAY_AUTH_TOKEN": (ray_start._private_home() / "token").read_text()}
        env.pop("RAY_AUTH_TOKEN_PATH", None)
        inside = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--ipc", "--pid"]
        command = [*inside, "env", "--chdir=/tmp/work", *map(str, command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=env, text=True, **pipes)

    def run(self, *command):
        return finished(self.start(*command))

    def lose(self):
        """As in a power cut: it goes silent, and closes no connection."""
        self.run("ip", "link", "set", "cable", "down")
        self._outer.kill()

    def close(self):
        self._outer.kill()
        self._outer.communicate()
        self._network.close()


def finished(process):
    output, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    return output


@pytest.fixture
def hosts():
    """With no route but the cable, nothing that Ray sends can leave them."""
    with contextlib.ExitStack() as stack:
        head, other = pair = [Host(f"10.77.0.{number}") for number in (1, 2)]
        for host in pair:
            stack.callback(host.close)
        ends = ["cable", "netns", head.pid, "type", "veth", "peer", "cable", "netns", other.pid]
        subprocess.run(["ip", "link", "add", *ends], check=True)
        for host in pair:
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "cable")
            host.run("ip", "link", "set", "cable", "up")
        roles = ["--head", "--include-dashboard=false"], [f"--address={HEAD}"]
        for host, role, cpus in zip(pair, roles, (2, 1), strict=True):
            sizes = f"--num-cpus={cpus}", "--object-store-memory=300000000"
            quiet = [
                "sh",
                "-c",
                '"$@" > /tmp/ray.log 2>&1 || { cat /tmp/ray.log >&2; exit 1; }',
                "-",
            ]
            host.run(*quiet, RAY, "start", *role, *sizes, f"--node-ip-address={host.address}")
        yield head, other


#: The head's runner is served as by a GPU. Each runner says where it is, and who acts for it.
CHANGE = """
    from ray.rllib.callbacks.callbacks import RLlibCallback

    class Where(RLlibCallback):
        def __init__(self):
            from covey.training.sampling import workers

            workers.is_worth_serving = bool

        def on_sample_end(self, *, metrics_logger, samples, **_):
            place = "home" if __import__("os").path.exists("/tmp/work/mine.py") else "away"
            served = "served" if samples[0].client is not None else "alone"
            metrics_logger.log_value(f"{place}_{served}", 1, reduce="lifetime_sum")

    config.learners(num_cpus_per_learner=1).training(num_epochs=1).callbacks(Where)
    config.env_runners(num_env_runners=2, num_envs_per_env_runner=128).sample_while_learning = True
"""


def test_training_outlives_a_host(hosts):
    head, other = hosts
    experiment(head.work / "mine.py", CHANGE)
    line = {"edges": [[1, 2], [2, 3], [3, 4]], "attacker_start": 2, "defender_starts": [4]}
    write(head.work / "line.json", json.dumps(line | {"exits": [4], "horizon": 3}))
    options = "--set=scenario=line.json", "--steps=600000", "--out=run", f"--address={HEAD}"
    training, curve = (
        head.start(COVEY, "train", "mine.py", *options),
        head.work / "run/progress.jsonl",
    )
    wait_until(
        lambda: training.poll() or (curve.exists() and curve.read_text().count("\n") > 5), 300
    )
    other.lose()
    finished(training)
    last = results(head.work / "run")[-1]
    runners = last["env_runners"]
    assert 5 <= runners["away_alone"] < runners["home_served"] - 20
    assert "away_served" not in runners and "home_alone" not in runners
    assert last["fault_tolerance"]["num_healthy_workers"] == 1
    assert (head.work / "run/policy/manifest.json").is_file()


def test_a_tournament_outlives_a_host(hosts):
    head, other = hosts
    # On the other host its games never end, so some are under way when that one is lost.
    source = """
import os, time
def stalling(obs, config):
    if not os.path.exists("/tmp/work/stalling.py"):
        open("/tmp/work/stalled", "w").close()
        time.sleep(999)
    return agent(obs, config)
"""
    bots = [
        write(head.work / "stalling.py", f"TURN = 7\n{WANDERER}{source}"),
        *wanderers(head.work, 3),
    ]
    command = [COVEY, "evaluate", "Halite-v0", *(Path(bot).name for bot in bots), "--games=12"]
    command += ["--overage-seconds=999", "--json", "--no-sandbox"]
    command += [f"--set={name}={value}" for name, value in SHORT.items()]
    playing = head.start(*command, f"--address={HEAD}")
    wait_until(lambda: playing.poll() or (other.work / "stalled").exists())
    other.lose()
    found = json.loads(finished(playing))
    assert untimed(found) == untimed(json.loads(head.run(*command, "--workers=1")))
    assert [(player["games"], player["failures"]) for player in found["players"]] == [(12, 0)] * 4


def test_a_killed_run_leaves_no_shared_memory_and_a_small_dev_shm_will_do():
    host = Host(None)
    try:
        experiment(host.work / "mine.py", CHANGE.replace("num_env_runners=2", "num_env_runners=1"))
        command = 'covey=$1; shift; "$covey" "$@" & echo $! > pid; wait'
        run = host.start("sh", "-c", command, "-", COVEY, "train", "mine.py", "--out=run")
        curve = host.work / "run/progress.jsonl"
        wait_until(lambda: run.poll() or (curve.exists() and curve.read_text().count("\n") > 1))

        def mapped():
            return host.run("sh", "-c", "cat /proc/[0-9]*/maps 2>/dev/null; true").count(
                "memfd:covey"
            )

        assert mapped() >= 2
        host.run("sh", "-c", "kill -KILL $(cat pid)")
        wait_until(lambda: not mapped(), 60)
        assert host.run("ls", "-A", "/dev/shm") == ""
    finally:
        host.close()
