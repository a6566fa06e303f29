"""The folders of `covey train` and of a plain `tune.run`, as variants with their seeds."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ray.tune.utils import flatten_dict

from covey.core.files import MEGABYTE, is_litter, read_mapping
from covey.training.runs.curves import read_curve
from covey.training.runs.folder import CURVE, POLICY, RECORD, RunRecord, read_record

MAX_VARIANTS, MAX_TRIALS = 50, 5000
_RESULTS, _PARAMS = "result.json", "params.json"


class Trial(NamedTuple):
    seed: Any
    curve: list[dict[str, Any]]
    #: An export, or else a checkpoint, which is a pickle.
    export: Path | None
    checkpoint: Path | None = None
    #: What the logs say of its environment, for where there is no export to ask.
    env: Any = None


class Variant(NamedTuple):
    name: str
    trials: list[Trial]


def read_runs(folders: Sequence[Path]) -> list[Variant]:
    """A sweep gives a variant for each of its settings."""
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise ValueError("a run is named twice; name each once")
    names = [folder.resolve().name for folder in folders]
    variants: list[Variant] = []
    for folder, name in zip(folders, names, strict=True):
        grouped: dict[str, list[Trial]] = {}
        for settings, trial in _trials(folder):
            shown = ", ".join(f"{key}={value}" for key, value in settings.items())
            grouped.setdefault(shown, []).append(trial)
        name = str(folder) if names.count(name) > 1 else name
        variants += [
            Variant(f"{name} ({key})" if key else name, own) for key, own in grouped.items()
        ]
    if len(variants) > MAX_VARIANTS:
        raise ValueError(f"these are {len(variants)} variants; compare at most {MAX_VARIANTS}")
    return variants


def _trials(folder: Path) -> Iterator[tuple[dict[str, Any], Trial]]:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder}: no such folder of a run; check the path")
    if (folder / RECORD).is_file():
        record = read_record(folder)
        if len(record.trials) > 1 and not record.trials[0].name:  # a sweep that only Tune logged
            return _of_tune(folder, sorted(folder.glob(f"tune/*/{_RESULTS}")))
        return _of_covey(folder, record)
    # A trial's folder, an experiment's, or the `storage_path` of one.
    for pattern in (_RESULTS, f"*/{_RESULTS}", f"*/*/{_RESULTS}"):
        found = (path for path in folder.glob(pattern) if not is_litter(path.relative_to(folder)))
        if logs := sorted(itertools.islice(found, MAX_TRIALS + 1)):
            return _of_tune(folder, logs)
    what = "holds no run of `covey train` or tune.run" if any(folder.iterdir()) else "is empty"
    raise ValueError(f"{folder}: {what}; name the folder of one")


def _of_covey(folder: Path, record: RunRecord) -> Iterator[tuple[dict[str, Any], Trial]]:
    exports = [folder / trial.name / POLICY for trial in record.trials]
    done = sum(
        trial.finished and own.is_dir() for trial, own in zip(record.trials, exports, strict=True)
    )
    if done < (wanted := max(len(record.trials), record.planned)):
        raise ValueError(
            f"{folder}: is unfinished ({done} of {wanted} trials are done); go on with it by "
            "`covey train --resume`"
        )
    for trial, export in zip(record.trials, exports, strict=True):
        own = folder / trial.name / CURVE
        files = [own] if own.is_file() else sorted(folder.glob(f"tune/*/{_RESULTS}"))
        yield trial.variant, Trial(trial.seed, read_curve(files), export)


def _of_tune(folder: Path, logs: list[Path]) -> Iterator[tuple[dict[str, Any], Trial]]:
    if len(logs) > MAX_TRIALS:
        raise ValueError(f"{folder}: holds more than the limit of {MAX_TRIALS:,} trials")
    configs = [
        read_mapping(path, 256 * MEGABYTE) if (path := log.with_name(_PARAMS)).is_file() else {}
        for log in logs
    ]
    flat = [{k: v for k, v in flatten_dict(own).items() if _is_a_setting(k, v)} for own in configs]
    varied = sorted(
        k for k in set().union(*flat) if any(own.get(k) != flat[0].get(k) for own in flat)
    )
    for log, config, own in zip(logs, configs, flat, strict=True):
        if log.with_name("error.txt").exists():
            raise ValueError(f"{log.parent}: this trial failed; run it again, or move it away")
        if not (curve := read_curve([log])):
            raise ValueError(f"{log.parent}: holds no result of RLlib's; finish or move this trial")
        checkpoint = max(log.parent.glob("checkpoint_*"), default=None)
        trial = Trial(config.get("seed"), curve, None, checkpoint, _env_in(config))
        yield {key: own.get(key) for key in varied}, trial


def _is_a_setting(key: str, value: Any) -> bool:
    """An object is logged with its address, which differs where the object does not."""
    return key != "seed" and " at 0x" not in json.dumps(value)


def _env_in(config: dict[str, Any]) -> Any:
    """covey's id and options, or Tune's name for another environment."""
    options = config.get("env_config") or {}
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        return options["game"], {name: own for name, own in options.items() if name != "game"}
    return config.get("env"), options
