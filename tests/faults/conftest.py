"""`make faults` runs these in a network of their own, with a small disk at COVEY_SMALL_DISK."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import ray
from trials import wait_until

from covey.training import ray_start, start_ray


@pytest.fixture(autouse=True)
def sealed_off():
    """`ray start` is not `start_ray`, and must have no address to reach but loopback."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these by `make faults`"


@pytest.fixture
def cluster(tmp_path):
    """A head with one CPU, and a node with two that cannot see `tmp_path`.

    Gives the address, and the process whose end takes the whole node with it.
    """
    start_ray(num_cpus=1, log_to_driver=False)
    address = ray.get_runtime_context().gcs_address
    apart = ["--dev-bind", "/", "/", "--tmpfs", tmp_path, "--unshare-pid", "--proc", "/proc"]
    command = [Path(sys.executable).with_name("ray"), "start", "--block", f"--address={address}"]
    command += ["--node-ip-address=127.0.0.2", "--num-cpus=2", "--object-store-memory=200000000"]
    env = os.environ | {"HOME": str(ray_start._private_home())}
    env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"  # `ray start --address` needs it
    with subprocess.Popen(["bwrap", *apart, "--die-with-parent", *command], env=env) as node:
        try:
            wait_until(lambda: ray.cluster_resources().get("CPU") == 3 or node.poll() is not None)
            assert node.poll() is None
            yield address, node
        finally:
            node.kill()
            ray.shutdown()


@pytest.fixture
def small_disk(tmp_path):
    """A new folder on it, and a function that takes all but some bytes of the space left."""
    folder = Path(os.environ["COVEY_SMALL_DISK"], tmp_path.name)
    folder.mkdir()

    def fill(spare):
        disk = os.statvfs(folder)
        (folder / "ballast").write_bytes(bytes(disk.f_bavail * disk.f_frsize - spare))

    yield folder, fill
    subprocess.run(["rm", "-r", folder], check=True)
