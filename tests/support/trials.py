"""Commands that run in the background, and what they have left on disk so far."""

import contextlib
import json
import subprocess
import sys
import time

from covey.cli.experiments import shipped


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def started(*arguments, **options):
    """`covey ARGUMENTS`, which is killed if it is still running at the end."""
    command = [sys.executable, "-m", "covey.cli", *map(str, arguments)]
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def experiment(path, change, name="pursuit_ppo"):
    """A copy of a shipped experiment, with the statement `change` just before `tune.run`."""
    source = shipped()[name].read_text()
    path.write_text(source.replace("    tune.run(", f"    {change}\n    tune.run("))
    return path


def results(out):
    files = sorted(out.glob("tune/*/result.json"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def checkpoint_of(out):
    record = out / "run.json"
    return record.is_file() and json.loads(record.read_text())["checkpoint"]


def untimed(results):
    rows = [{**row, "seconds_per_move": None} for row in results["players"] + results["baselines"]]
    return json.loads(json.dumps(results | {"players": rows, "baselines": None}))
