"""covey against kaggle-environments on one core, playing the same game with the same actions.

Usage: python benchmarks/halite_steps.py [REPLAY]. Without a replay, four `miner`s make the game.
"""

import common  # noqa: F401  # isort: skip

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from covey.envs import GameParallelEnv, Worlds
from covey.envs.halite import Replay, kaggle, read_replay, write_replay
from covey.envs.rows import put_rows, take_rows

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from halite_games import ask_kaggle, play_here

ROUNDS, SECONDS, BATCH = 3, 1.0, 64


def rate(work: Callable[[], int]) -> float:
    done, started = 0, time.process_time()
    while (elapsed := time.process_time() - started) < SECONDS:
        done += work()
    return done / elapsed


def arrays(replay: Replay, count: int, observing: bool, masking: bool = False) -> Callable[[], int]:
    """Whole games. Each pays for a reset, although the replay's own board then replaces it."""
    worlds, start = Worlds(replay.game, count), take_rows(replay.states, np.zeros(count, int))
    joints = np.repeat(replay.actions[:, None], count, axis=1).astype(np.int64)

    def work() -> int:
        worlds.reset()
        put_rows(worlds.state, np.arange(count), start)
        for joint in joints:
            worlds.step(joint)
            if observing:
                worlds.observe()
            if masking:
                worlds.legal()
        assert (worlds.state.players == replay.states.players[-1]).all()
        return count * len(joints)

    return work


def face(replay: Replay) -> Callable[[], int]:
    env, start = GameParallelEnv(replay.game), take_rows(replay.states, np.arange(1))
    joints = [dict(zip(env.possible_agents, a.astype(int), strict=True)) for a in replay.actions]

    def work() -> int:
        env.reset()
        put_rows(env.game_state, np.arange(1), start)
        for joint in joints:
            env.step(joint)
        assert (env.game_state.players == replay.states.players[-1]).all()
        return len(joints)

    return work


def main(replay: Replay) -> None:
    states, game = replay.states, replay.game
    if replay.difference or states.players["fault"].any():
        sys.exit("choose a replay that verifies, and in which no player forfeits")
    script = [kaggle.actions_to(states, step, joint) for step, joint in enumerate(replay.actions)]
    job = ("rate", kaggle.configuration(game, states), kaggle.observation(states), script)
    ours = {
        f"batch of {BATCH}": arrays(replay, BATCH, False),
        "  with observations": arrays(replay, BATCH, True),
        "  and with masks": arrays(replay, BATCH, True, True),
        "batch of 1": arrays(replay, 1, False),
        "PettingZoo face": face(replay),
    }
    for work in ours.values():
        work()  # compiles
    rates: dict[str, list[float]] = {name: [] for name in ("kaggle-environments", *ours)}
    for _ in range(ROUNDS):  # in turns, so that a change in the machine's load falls on all
        official, rewards = ask_kaggle([job])[0]
        assert rewards == kaggle.rewards(states, len(script))
        rates["kaggle-environments"].append(official)
        for name, work in ours.items():
            rates[name].append(rate(work))
    print(f"{len(script)} steps with {states.counts['ships'].mean():.0f} ships on average")
    for name, values in rates.items():
        median = statistics.median(values)
        ratio = median / statistics.median(rates["kaggle-environments"])
        print(f"{name:<24}{median:>12,.0f} steps/s{ratio:>9,.0f}x")


def miners_game() -> Replay:
    configuration, _, frames = play_here("miner", 0)
    with tempfile.TemporaryDirectory() as scratch:
        write_replay(path := Path(scratch, "game.json"), configuration, frames)
        return read_replay(path)


if __name__ == "__main__":
    main(read_replay(sys.argv[1]) if sys.argv[1:] else miners_game())
