"""Plays an episode in covey and again in flatland-rl, and compares them."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from covey.core.game import ACTING
from covey.envs import Worlds, make_game
from covey.envs.flatland.state import DONE, MOVING

REFERENCE = Path(__file__).parents[2] / ".venv-reference"
COLUMNS = "row column heading state speed malfunction action_required progress reward done over"
QUICK = {"iterations": 50, "repair_iterations": 5}
VIEWS = {
    "raw_tree": {"observation": "raw_tree"},
    "conflicts": {"observation": "raw_tree", "tree_conflicts": True},
    "tree": {"observation": "tree", "observation_radius": 10},
    "global": {"observation": "global"},
}


@functools.cache
def _oracle():
    """One process for all jobs, as flatland-rl is slow to import. It ends when its input does."""
    python = REFERENCE / "bin" / "python"
    assert python.exists(), "flatland-rl is not installed; run `make setup`"
    command = [python, Path(__file__).with_name("flatland_oracle.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask_oracle(jobs):
    """Run (function name, arguments) jobs of flatland_oracle.py, and return a dict for each."""
    with tempfile.TemporaryDirectory() as scratch:
        answered, oracle = Path(scratch, "results.npz"), _oracle()
        print(json.dumps([jobs, answered], default=str), file=oracle.stdin, flush=True)
        failure = json.loads(oracle.stdout.readline() or '"flatland-rl\'s process has ended"')
        assert not failure, failure[-3000:]
        results = [{} for _ in jobs]
        with np.load(answered) as arrays:
            for key in arrays:
                number, name = key.split(".")
                results[int(number)][name] = arrays[key]
    return results


def assert_scored_alike(episodes):
    """Replay (level file, five-way actions, covey's metrics) episodes in flatland-rl."""
    jobs = [("score", {"level": path, "actions": log.tolist()}) for path, log, _ in episodes]
    for (path, _, ours), theirs in zip(episodes, ask_oracle(jobs), strict=True):
        assert theirs.pop("over"), f"{path}: the episode goes on in flatland-rl"
        for name, value in theirs.items():
            assert abs(value - ours[name]) < 1e-9, f"{path}: {name} is {value}, not {ours[name]}"


def policy_actions(game, state, policy, rng):
    """ "random"; "sensible", the shortest path with a few stops; or "noisy", in between."""
    actions = np.zeros((len(state.time), len(game.agents), 1), np.int64)
    game.make_bot("shortest_path", range(len(game.agents))).act(None, state, actions)
    chance = rng.random(actions.shape)
    if policy == "sensible":
        return np.where(chance < 0.02, 4, actions)
    wild = 1 if policy == "random" else 0.3
    return np.where(chance < wild, rng.integers(5, size=actions.shape), actions)


def play_here(level, policy, seed=0, rules=None, views=(), every=1, depth=2):
    """The oracle's job for this episode, and what it should answer."""
    options = {"level": level, "malfunctions": "file", **(rules or {})}
    game, rng = make_game("Flatland-v0", **options), np.random.default_rng(seed)
    shaped = {k: VIEWS[k] | ({} if k == "global" else {"tree_depth": depth}) for k in views}
    viewers = {kind: make_game("Flatland-v0", **options, **shaped[kind]) for kind in views}
    worlds = Worlds(game, 1, seed=0)
    state, everyone = worlds.state, np.arange(len(game.agents))
    places, unit = state.levels[0].rail.places, state.levels[0].timetable.unit
    log, trace, seen = [], [], {kind: [] for kind in views}
    planner = game.make_bot("planner", everyone).with_settings(QUICK)
    plans = planner.allocate(1)
    while not game.over(state)[0]:
        for kind in views if len(log) % every == 0 else ():
            seen[kind].append(viewers[kind].observe(state, 0 * everyone, everyone))
        actions = policy_actions(game, state, policy, rng)
        if policy == "planned":
            planner.act(plans, state, actions)
        rewards, _ = worlds.step(actions)
        log.append(actions.ravel().tolist())
        trains, infos = state.trains[0], game.infos(state)
        on_map = (trains["state"] >= MOVING) & (trains["state"] < DONE)
        where = [np.where(on_map, places[trains["place"]][key], -1) for key in COLUMNS.split()[:3]]
        facts = [infos[key][0] for key in COLUMNS.split()[3:7]]
        ends = state.status[0] != ACTING, np.repeat(game.over(state), len(trains))
        trace.append(np.column_stack([*where, *facts, trains["progress"] / unit, *rewards, *ends]))
    job = {"level": level, "actions": log, "rules": rules, "views": views}
    expected = {"trace": trace, "score": game.scores(state, worlds.returns)[0, 0], **seen}
    return ("play", job | {"every": every, "depth": depth}), expected


def assert_equal(ours, theirs, label):
    """Only rewards and normalised trees may differ at all, and only by rounding."""
    trace = np.array(ours["trace"])
    assert trace.shape == theirs["trace"].shape, f"{label}: the episodes end at different steps"
    tolerance = 1e-9 * (np.array(COLUMNS.split()) == "reward")
    for step, train, column in np.argwhere(np.abs(trace - theirs["trace"]) > tolerance)[:1]:
        raise AssertionError(
            f"{label}: {COLUMNS.split()[column]} of train {train} in step {step + 1}: "
            f"{trace[step, train]} here, {theirs['trace'][step, train]} in flatland-rl"
        )
    assert abs(ours["score"] - theirs["score"]) < 1e-9, label
    for kind in set(ours) & set(VIEWS):
        np.testing.assert_allclose(
            ours[kind], theirs[kind].astype(np.float32), 0, 1e-6 * (kind == "tree"), err_msg=kind
        )
