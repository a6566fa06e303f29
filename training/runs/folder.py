"""The folder of a training run, and the record in it that lets the run be resumed."""

from pathlib import Path
from typing import Any, Literal

from covey.core.files import MEGABYTE, read_mapping, require_unused, write_json
from covey.core.options import Options, brief, validate

RECORD = "run.json"


class RunRecord(Options):
    version: Literal[1]
    experiment: str
    options: dict[str, Any]
    #: The newest whole checkpoint, relative to the folder, so that the folder can be moved.
    checkpoint: str | None = None
    trials: int = 1
    #: The figure of the export, where it is chosen by one.
    best: float | None = None
    seed: int | None = None
    #: The wall time up to `checkpoint`, over all the times that the run was resumed.
    minutes: float = 0


def open_run(
    out: Path, experiment: str, options: dict[str, Any], resume: bool, seed: int | None = None
) -> RunRecord:
    """Check that the run may start or go on. Nothing is written."""
    if not resume:
        require_unused(out, "add --resume to go on with it, or choose another --out")
        return RunRecord(version=1, experiment=experiment, options=options, seed=seed)
    if not (out / RECORD).is_file():
        raise FileNotFoundError(f"{out}: no run to resume; leave out --resume to start one")
    record = validate(RunRecord, read_mapping(out / RECORD, 256 * MEGABYTE), f"{out / RECORD} key")
    if record.experiment != experiment:
        raise ValueError(f"{out}: holds a run of {record.experiment!r}; resume it by that name")
    if record.trials > 1:
        raise ValueError(f"{out}: holds {record.trials} trials; only a single one can be resumed")
    if seed not in (None, record.seed):
        raise ValueError(f"{out}: was not started with --seed {seed}; resume it without")
    for name, value in options.items():
        if name not in record.options or record.options[name] != value:
            raise ValueError(
                f"{out}: was not started with {name}={brief(value)}; resume it without --set"
            )
    if record.checkpoint and not (out / record.checkpoint).is_dir():
        raise FileNotFoundError(f"{out / record.checkpoint}: the checkpoint is gone; start anew")
    return record


def save_record(out: Path, record: RunRecord) -> None:
    write_json(out / RECORD, record.model_dump(mode="json"))
