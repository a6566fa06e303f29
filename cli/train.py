"""`covey train` and `covey export`."""

import math
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import Settings, parse_pairs
from covey.cli.printing import printable
from covey.cli.quiet import quiet_ray

_SEEDS = 2**31  # RLlib adds each runner's number, and numpy takes 32 bits


def train(
    experiment: Annotated[str, typer.Argument(help="A shipped experiment's name, or a file.")],
    minutes: Annotated[float | None, typer.Option(help="How long to train.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder in runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    settings: Settings = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to train on.")] = None,
    seed: Annotated[int | None, typer.Option(help="RLlib's seed, for worlds and networks.")] = None,
) -> None:
    """Train through tune.run, and export the policy to OUT/policy."""
    from covey.cli.experiments import find_experiment, load_train

    path = find_experiment(experiment)
    if minutes is not None and not 0 < minutes < math.inf:
        raise ValueError(f"--minutes must be above 0, not {minutes:g}")
    if seed is not None and not 0 <= seed < _SEEDS:
        raise ValueError(f"--seed must be from 0 to {_SEEDS - 1}, not {seed}")
    if resume and out is None:
        raise ValueError("--resume needs --out, the folder of the run")
    out = out or Path("runs") / f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    options = parse_pairs(settings)
    with quiet_ray():
        from covey.training.runs.folder import open_run
        from covey.training.runs.run import Run, TrainingFailed

        run = Run(out, open_run(out, path.stem, options, resume, seed), minutes, address)
        try:
            run.carry_out(load_train(path))
        except TrainingFailed as failure:
            print(f"covey: training failed: {printable(failure)}", file=sys.stderr)
            raise typer.Exit(1) from None
    print(f"Policy: {printable(out / 'policy')}")
    if run.interrupted:
        print(f"Go on with: covey train {printable(experiment)} --resume --out {printable(out)}")


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint that you trust, or a run.")],
    out: Annotated[Path, typer.Option(help="The folder to make, or with --kaggle the file.")],
    kaggle: Annotated[
        bool, typer.Option("--kaggle", help="Halite: write a submission that needs only numpy.")
    ] = False,
) -> None:
    """Turn a checkpoint into an export, which holds no pickle."""
    from covey.core.files import require_unused

    if kaggle and out.exists():
        raise ValueError(f"{out}: already exists; give --out the name of a new file")
    require_unused(out, "choose another --out")
    with quiet_ray():
        from covey.envs.registry import make_game
        from covey.policies.export import read_trained, write_export
        from covey.policies.halite.submission import write_submission
        from covey.policies.shipped import TRAINED, shipped_export

        if kaggle and checkpoint == Path(TRAINED):
            checkpoint = shipped_export(make_game("Halite-v0")) or checkpoint
        (write_submission if kaggle else write_export)(read_trained(checkpoint), out)
    print(f"{'Submission' if kaggle else 'Policy'}: {printable(out)}")
