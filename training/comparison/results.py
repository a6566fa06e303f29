"""Runs side by side: their scores, their order and their learning curves, as plain data."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.core.options import unknown
from covey.evaluation.intervals import UNBOUNDED, Interval, interval
from covey.training.comparison import statistics
from covey.training.comparison.runs import Trial, Variant, read_runs
from covey.training.comparison.scores import (
    Games,
    logged_identity,
    play_final_games,
    require_one_game,
)
from covey.training.runs.curves import RETURN

VERSION = 1
AXES = ("steps", "seconds")
_POINTS = 100
_UNEQUAL = 1.25  # a ratio of budgets that is worth saying


def compare(
    folders: Sequence[Path],
    games: Games,
    figure: str | None = None,
    checkpoints: bool = False,
    say: Callable[[str], None] = lambda text: None,
) -> dict[str, Any]:
    """`checkpoints` allows opening those of a plain `tune.run`, which runs code from them."""
    variants = read_runs(folders)
    trials = [(variant.name, trial) for variant in variants for trial in variant.trials]
    results: dict[str, Any] = {"version": VERSION}
    notes, within = list[str](), UNBOUNDED
    if lacking := [name for name, t in trials if not (t.export or (checkpoints and t.checkpoint))]:
        if games.options or games.against or games.env:
            raise ValueError(
                f"{lacking[0]}: has no export to play; leave out --set, --against and --env"
            )
        require_one_game([(name, logged_identity(trial)) for name, trial in trials], None)
        figure = _figure(trials, figure, None)
        scores = [np.array([[_last(v.name, t, figure)] for t in v.trials]) for v in variants]
        results |= {"env": None, "measure": f"last {_words(figure)} in training", "games": 0}
        notes.append(
            f"{lacking[0]} has no export, so all scores are from the training logs. If its "
            "checkpoints are your own, --checkpoints plays fresh games with them."
        )
    else:
        game, against, scores = play_final_games(variants, games, say)
        figure, within = _figure(trials, figure, game.score_name), game.score_range
        measure = game.score_name + (f" against {against}" if against else "")
        results |= {"env": game.id, "measure": measure, "games": games.count, "seed": games.seed}

    runs = [_run(v, own, within) for v, own in zip(variants, scores, strict=True)]
    for run, variant in zip(runs, variants, strict=True):
        run["curves"] = {axis: _curve(variant.trials, figure, axis) for axis in AXES}
    runs.sort(key=lambda run: -run["score"])
    pairs = _pairs(runs)
    notes += _notes(runs, pairs, figure)
    return results | {"figure": _words(figure), "runs": runs, "pairs": pairs, "notes": notes}


def _words(figure: str) -> str:
    return "return" if figure == RETURN else figure.replace("_", " ")


def _figure(trials: Sequence[tuple[str, Trial]], asked: str | None, score: str | None) -> str:
    """The game's own measure if all runs logged it, since their rewards may be shaped otherwise."""
    logged = [
        {name for p in t.curve for name, v in p["figures"].items() if v is not None}
        for _, t in trials
    ]
    common = set.intersection(*logged)
    if asked is not None and asked not in common:
        raise unknown("--figure", asked, sorted(common))
    usual = [score.replace(" ", "_")] if score else ["win_rate", "normalized_reward"]
    return asked or next((name for name in usual if name in common), RETURN)


def _series(trial: Trial, figure: str, axis: str) -> Array:
    """(2, points)"""
    known = [p for p in trial.curve if p["figures"].get(figure) is not None]
    return np.array([[p[axis] for p in known], [p["figures"][figure] for p in known]], float)


def _last(name: str, trial: Trial, figure: str) -> float:
    if not len(values := _series(trial, figure, "steps")[1]):
        raise ValueError(
            f"{name}: a trial logged no {_words(figure)}; train it until an episode ends"
        )
    return float(values[-1])


def _run(variant: Variant, scores: Array, within: Interval) -> dict[str, Any]:
    """`scores` is (seeds, games). The interval allows for the luck of both."""
    means = scores.mean(axis=1)
    score, margin, bounds = float(statistics.iqm(means)), float(statistics.iqm_margin(means)), None
    if math.isfinite(margin):
        by_game = scores.mean(axis=0)
        luck = np.abs(np.subtract(interval(by_game, within) or by_game.mean(), by_game.mean()))
        below, above = np.hypot(
            margin, np.broadcast_to(luck if len(by_game) > 1 else 0, 2)
        ).tolist()
        bounds = [max(score - below, within[0]), min(score + above, within[1])]
    ends = [trial.curve[-1] for trial in variant.trials if trial.curve]
    return {
        "name": variant.name,
        "seeds": len(means),
        "score": score,
        "interval": bounds,
        "trials": [
            {"seed": t.seed, "score": own}
            for t, own in zip(variant.trials, means.tolist(), strict=True)
        ],
        **{axis: float(np.median([end[axis] for end in ends])) if ends else None for axis in AXES},
    }


def _curve(trials: Sequence[Trial], figure: str, axis: str) -> dict[str, Any] | None:
    """From where all seeds have a value. The band stays within the values ever seen."""
    series = [_series(trial, figure, axis) for trial in trials]
    if not all(own.size for own in series):
        return None
    first, last = max(own[0, 0] for own in series), min(own[0, -1] for own in series)
    if axis == "seconds" or first > last:
        # Seeds differ in speed. One that has ended keeps its last value, as its policy does.
        last = max(own[0, -1] for own in series)
    at = np.unique(np.linspace(first, last, _POINTS))
    values = np.array([np.interp(at, *own) for own in series])
    middle, margin = statistics.iqm(values), statistics.iqm_margin(values) if len(values) > 1 else 0
    low, high = np.clip([middle - margin, middle + margin], values.min(), values.max()).tolist()
    return {"x": at.tolist(), "iqm": middle.tolist(), "low": low, "high": high}


def _pairs(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    pairs: list[dict[str, Any]] = []
    for first, second in itertools.combinations(runs, 2):
        own, other = (np.array([t["score"] for t in run["trials"]]) for run in (first, second))
        pairs.append(
            {
                "runs": [first["name"], second["name"]],
                "chance": statistics.chance_of_beating(own, other),
                "p": statistics.p_value(own, other),
                "enough_seeds": statistics.could_tell(
                    len(own), len(other), math.comb(len(runs), 2)
                ),
            }
        )
    verdicts = statistics.told_apart([pair["p"] for pair in pairs])
    return [pair | {"apart": own} for pair, own in zip(pairs, verdicts, strict=True)]


def _notes(runs: list[dict[str, Any]], pairs: list[dict[str, Any]], figure: str) -> list[str]:
    notes = [
        f"{run['name']} has one seed, too few for an interval." for run in runs if run["seeds"] == 1
    ]
    if short := [pair for pair in pairs if not pair["enough_seeds"] and not pair["apart"]]:
        enough = next(n for n in itertools.count(2) if statistics.could_tell(n, n, len(pairs)))
        which = " and ".join(short[0]["runs"]) if len(short) == 1 else f"{len(short)} pairs of runs"
        notes.append(f"There are too few seeds to tell {which} apart: that takes {enough} each.")
    spent = [[run[axis] for run in runs if run[axis]] for axis in AXES]
    if all(own and max(own) > _UNEQUAL * min(own) for own in spent):
        notes.append("These runs had neither equal steps nor equal time.")
    if figure == RETURN and len(runs) > 1:
        notes.append("The curves show what each learner was paid, with any shaping.")
    return notes + [
        f"{run['name']} logged too little for a curve."
        for run in runs
        if not run["curves"]["steps"]
    ]
