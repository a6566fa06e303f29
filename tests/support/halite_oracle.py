"""Runs in .venv-reference: answers jobs with kaggle-environments. Usage: JOBS.json RESULTS.json"""

import gzip
import json
import sys
import time
from pathlib import Path

from kaggle_environments import make
from kaggle_environments.errors import DeadlineExceeded

FAILURES = {"ERROR": RuntimeError, "TIMEOUT": DeadlineExceeded}


def started(configuration, players):
    env = make("halite", configuration)
    env.reset(players)
    return env


def play(configuration, players, script):
    """Every frame. In `script`, an action of "ERROR" or "TIMEOUT" stands for that failure."""
    env = started(configuration, players)
    for answers in script:
        env.step([FAILURES[a]() if a in list(FAILURES) else a for a in answers])
    return env.toJSON()


def load(path):
    """What Kaggle makes of a replay file."""
    record = json.loads(gzip.decompress(Path(path).read_bytes()))
    env = make(record["name"], record["configuration"], record["info"], record["steps"])
    page = env.render(mode="html")
    return {
        "steps": len(env.steps),
        "done": env.done,
        "text": env.render(mode="ansi"),
        "page": len(page),
    }


def run(configuration, agents):
    """A whole game between files or built-in agents, with the slowest turn of each."""
    env = make("halite", configuration)
    env.run(agents)
    turns = [[log.get("duration", 0) for log in logs[: len(agents)]] for logs in env.logs if logs]
    errors = [log["stderr"] for logs in env.logs for log in logs if log.get("stderr")]
    return env.toJSON() | {"slowest": list(map(max, zip(*turns, strict=True))), "errors": errors}


def rate(configuration, start, script):
    """Calls of `env.step` in a second of CPU time from the observation `start`, and the rewards."""
    env = started(configuration, len(start["players"]))
    env.state[0].observation.halite = start["halite"]
    begun = time.process_time()
    for answers in script:
        env.step(answers)
    return len(script) / (time.process_time() - begun), [seat.reward for seat in env.state]


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([globals()[name](*given) for name, *given in jobs]))
