"""How long each trial of a run may train."""

from typing import Any

from covey.training.runs.folder import Request, RunRecord


def with_budget(record: RunRecord, request: Request, usual_minutes: float) -> RunRecord:
    """`record` with the budget that all its trials are to have used at the end of this command."""
    minutes, steps = request.minutes, request.steps
    if minutes is None and steps is None and record.steps is not None:
        steps = record.steps
    elif steps is None:
        owed = record.minutes is not None and not record.finished
        if owed and (minutes is None or record.planned > 1):
            minutes = minutes or record.minutes
        else:
            spent = max((trial.minutes for trial in record.trials), default=0)
            minutes = spent + (minutes or usual_minutes)
    same = (minutes, steps) == (record.minutes, record.steps)
    trials = [
        own.model_copy(
            update={"finished": own.finished and (own.steps >= steps if steps else same)}
        )
        for own in record.trials
    ]
    return record.model_copy(update={"minutes": minutes, "steps": steps, "trials": trials})


def without_a_clock(config: Any) -> None:
    """Make a run by steps do the same work however fast the machine is."""
    config.reporting(min_time_s_per_iteration=None).env_runners(sample_timeout_s=None)
    timed = {
        "the search setting seconds": getattr(config, "seconds", None),
        "evaluation_duration='auto'": config.evaluation_interval
        and config.evaluation_duration == "auto",
    }
    for setting in filter(timed.get, timed):
        raise ValueError(f"{setting} reads the clock, which --steps forbids; change one of them")
