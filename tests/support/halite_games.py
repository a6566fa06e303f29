"""Halite positions and games for tests, and the way to ask kaggle-environments about them."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from covey.envs import Worlds, make_game
from covey.envs.halite import frame, kaggle

REFERENCE = Path(__file__).parents[2] / ".venv-reference"
MOVES = ["NORTH", "EAST", "SOUTH", "WEST"]


def ask_kaggle(jobs):
    """Run (function name, *arguments) jobs of halite_oracle.py, and return their results."""
    python = REFERENCE / "bin" / "python"
    assert python.exists(), "kaggle-environments is not installed; run `make setup`"
    with tempfile.TemporaryDirectory() as scratch:
        asked, answered = Path(scratch, "jobs.json"), Path(scratch, "results.json")
        asked.write_text(json.dumps(jobs, default=str))
        command = [python, Path(__file__).with_name("halite_oracle.py"), asked, answered]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stderr[-3000:]
        return json.loads(answered.read_text())


def position(*players, halite=None, step=1, **options):
    """A 5x5 game and its State. A player is (bank, {id: cell}, {id: [cell, cargo]})."""
    game = make_game("Halite-v0", **{"size": 5, "players": len(players)} | options)
    board = [(halite or {}).get(cell, 0) for cell in range(game.units)]
    return game, kaggle.state_from(game, {"halite": board, "players": players, "step": step})


def turn(game, state, *answers):
    """Step by Kaggle actions. Returns the players afterwards, and the events."""
    answers = [*answers, *[{}] * (len(game.agents) - len(answers))]
    (events,) = game.step_with_events(state, kaggle.actions_from(game, state, 0, answers)[None])
    return kaggle.observation(state)["players"], events


def wild_answer(rng, players, player, style):
    """A Kaggle action: "random", "crowded" with ships, or "invalid" in every way."""
    _, yards, ships = players[player]
    converting = 0.9 if not yards else 0.02 if style == "crowded" else 0.08
    answer = {id: "SPAWN" for id in yards if rng.random() < (0.9 if style == "crowded" else 0.4)}
    for id in ships:
        if rng.random() < converting:
            answer[id] = "CONVERT"
        elif rng.random() < 0.6:
            answer[id] = MOVES[rng.integers(4)]
    if style != "invalid":
        return answer
    for id in [id for _, *units in players for kind in units for id in kind] + ["9-9", "x", ""]:
        if rng.random() < 0.15:  # a rival's unit, the wrong kind of unit, or none at all
            answer[id] = [*MOVES, "CONVERT", "SPAWN"][rng.integers(6)]
    fatal = [{"0-1": "north"}, {"x": None}, answer | {"1-1": 3}, {"0-1": []}, "ERROR", "TIMEOUT"]
    harmless = [None, "NORTH", 7, ["SPAWN"], True]
    for chance, oddities in ((0.015, fatal), (0.1, harmless)):
        if rng.random() < chance:
            return oddities[rng.integers(len(oddities))]
    return answer


def play_here(style, seed, **options):
    """A whole game: its Kaggle configuration, each step's answers, and its frames.

    `style` is one of `wild_answer`'s, or a built-in player.
    """
    game, rng = make_game("Halite-v0", **options), np.random.default_rng(seed)
    state, seats = Worlds(game, 1, seeds=[seed]).state, range(len(game.agents))
    script, frames = [], [frame(state)]
    while not game.over(state)[0]:
        if style in game.players and style != "random":
            chosen = np.zeros((1, len(seats), game.units), np.int64)
            game.make_bot(style, seats).act(np.zeros(1, np.uint64), state, chosen)
            answers = kaggle.actions_to(state, 0, chosen[0])
        else:
            players = kaggle.observation(state)["players"]
            answers = [wild_answer(rng, players, player, style) for player in seats]
        for player, answer in enumerate(answers):
            if answer in ["ERROR", "TIMEOUT"]:
                game.forfeit(state, 0, player, answer)
        game.step(state, kaggle.actions_from(game, state, 0, answers)[None])
        script.append(answers)
        frames.append(frame(state, 0, answers))
    return kaggle.configuration(game, state), script, frames
