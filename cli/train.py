"""`covey train`."""

import contextlib
import gc
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import Settings, find_module_of, parse_pairs
from covey.cli.quiet import quiet_ray
from covey.core.budgets import check_budget
from covey.core.files import claim_folder, claim_new_folder
from covey.core.options import printable
from covey.core.status import Status


def train(
    experiment: Annotated[str, typer.Argument(help="A shipped experiment's name, or a file.")],
    env: Annotated[
        str | None,
        typer.Option(help="For ippo, mappo, vdn, qmix and alphazero: an id, or MODULE:NAME."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="How long to train.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder in runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    settings: Settings = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to train on.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed. Default: one is drawn.")] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Train this many seeds, from --seed or 0.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Train for env steps, not minutes.")] = None,
    cpus: Annotated[int | None, typer.Option(help="The most CPUs. Default: all.")] = None,
    gpus: Annotated[int | None, typer.Option(help="The most GPUs. Default: all.")] = None,
) -> None:
    """Train through tune.run, and export the policy to OUT/policy."""
    from covey.cli.experiments import find_experiment, load_train

    path = find_experiment(experiment)
    check_budget(minutes, steps, seed, seeds, cpus, gpus)
    if resume and out is None:
        raise ValueError("--resume needs --out, the folder of the run")
    options = parse_pairs(settings)
    remedy = "add --resume to go on with it, or choose another --out"
    with claimed(out, path.stem, resume, remedy) as out, Status() as status, quiet_ray():
        status.phase("loading Ray and torch")
        from covey.envs.unused import stored_options
        from covey.training.runs.folder import Request, open_run
        from covey.training.runs.run import Run
        from covey.training.runs.trials import TrainingFailed

        # Python's last collection would walk all of torch and Ray, for seconds. The user's own
        # objects come later, so their open files are still closed.
        gc.freeze()
        request = Request(path.stem, options, seed, seeds, minutes, steps, cpus, gpus, env)
        find_module_of((record := open_run(out, request, resume)).env)
        run = Run(out, record, request, status, address)
        try:
            with stopping_ray(status), stored_options() if resume else contextlib.nullcontext():
                run.carry_out(load_train(path))
        except TrainingFailed as failure:
            print(f"covey: training failed: {printable(failure)}", file=sys.stderr)
            raise typer.Exit(1) from None
    exports = [out / trial.name / "policy" for trial in run.record.trials]
    for folder in filter(Path.is_dir, exports):
        print(f"Policy: {printable(folder)}")
    if run.interrupted:
        print(f"Go on with: covey train {printable(experiment)} --resume --out {printable(out)}")
    elif len(exports) > 1:
        print(f"Compare with: covey compare {printable(out)}")


@contextlib.contextmanager
def claimed(out: Path | None, experiment: str, resume: bool, remedy: str) -> Iterator[Path]:
    if out is None:
        with claim_new_folder(
            Path("runs", f"{experiment}-{time.strftime('%Y%m%d-%H%M%S')}")
        ) as new:
            yield new
        return
    with claim_folder(out, remedy, resume=resume):
        yield out


@contextlib.contextmanager
def stopping_ray(status: Status) -> Iterator[None]:
    """Stop a Ray that the run started, however the run ends. At exit, it would stop in silence."""
    import ray

    was_running = ray.is_initialized()
    try:
        yield
    finally:
        if ray.is_initialized() and not was_running:
            status.phase("stopping Ray")
            ray.shutdown()
