"""The files of an export, and the exports in the folder of a run. It loads no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from covey.core.files import MEGABYTE, read_bytes, read_mapping

RECORD, POLICY = "run.json", "policy"
MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
_MAX_BYTES = {MANIFEST: 256 * MEGABYTE, WEIGHTS: 4096 * MEGABYTE}


class _Trial(BaseModel):
    name: Annotated[str, Field(pattern=r"^[\w-]*$")] = ""


class _Record(BaseModel):
    #: Version 1 has only their count, and exported one of them.
    trials: list[_Trial] | int = 1


def export_files(folder: Path) -> dict[str, bytes]:
    """Those of an export's files that are there, by name."""
    found = (name for name in _MAX_BYTES if name == MANIFEST or (folder / name).is_file())
    return {name: read_bytes(folder / name, _MAX_BYTES[name]) for name in found}


def trials_in(folder: Path) -> list[str]:
    """The folders of a run's seeds, or of a sweep's trials. A run of one has none."""
    if not (record := folder / RECORD).is_file():
        return []
    return trials_of(read_mapping(record, 256 * MEGABYTE), record)


def trials_of(content: Mapping[str, Any], record: Path) -> list[str]:
    """The same, from the `content` of the run's `record`."""
    try:
        trials = _Record.model_validate(content).trials
    except ValidationError:
        raise ValueError(f"{record}: its trials are damaged; name an export in the run") from None
    names = [] if isinstance(trials, int) else [trial.name for trial in trials if trial.name]
    return list(dict.fromkeys(names))


def several_policies(run: Path, trials: list[str]) -> ValueError:
    """The refusal of a run of several `trials`, where one player is wanted."""
    paths = [str(run / name) for name in trials]
    shown = ", ".join(paths if len(paths) <= 5 else [*paths[:3], "...", paths[-1]])
    return ValueError(f"{run}: has a policy for each seed or trial; name one of {shown}")
