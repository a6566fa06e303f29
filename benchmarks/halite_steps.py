"""covey against kaggle-environments on one core, playing the same game with the same actions.

Usage: python benchmarks/halite_steps.py [REPLAY]. Without a replay, four `miner`s make the game.
"""

from common import Work, side_by_side, timed  # isort: skip

import sys
import tempfile
from pathlib import Path

import numpy as np
from halite_games import ask_kaggle, play_here

from covey.core.state_ops import put_rows, take_rows
from covey.envs import GameParallelEnv, Worlds
from covey.envs.halite import Replay, kaggle, read_replay, write_replay

BATCH = 64


def arrays(replay: Replay, count: int, observing: bool) -> Work:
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
                worlds.legal()
        assert (worlds.state.players == replay.states.players[-1]).all()
        return count * len(joints)

    return work


def pettingzoo(replay: Replay) -> Work:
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

    def theirs() -> float:
        rate, rewards = ask_kaggle([job])[0]
        assert rewards == kaggle.rewards(states, len(script))
        return rate

    print(f"{len(script)} steps with {states.counts['ships'].mean():.0f} ships on average")
    contenders = {
        "kaggle-environments": theirs,
        f"batch of {BATCH}, no observations": timed(arrays(replay, BATCH, False)),
        f"batch of {BATCH}": timed(arrays(replay, BATCH, True)),
        "parallel_env": timed(pettingzoo(replay)),
    }
    side_by_side("Halite", "steps", contenders)


def miners_game() -> Replay:
    configuration, _, frames = play_here("miner", 0)
    with tempfile.TemporaryDirectory() as scratch:
        write_replay(path := Path(scratch, "game.json"), configuration, frames)
        return read_replay(path)


if __name__ == "__main__":
    main(read_replay(sys.argv[1]) if sys.argv[1:] else miners_game())
