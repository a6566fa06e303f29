"""The commands. Each imports what it needs, so that mistakes are answered before Ray loads."""

import json
import math
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import parse_pairs, split_player
from covey.cli.printing import print_results, print_table, printable
from covey.envs.registry import GAMES, canonical_id, make_game, options_type

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    help="Fast, exact multi-agent games and tree search for Ray RLlib.",
)

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An environment option.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


@app.command()
def envs(
    env: Annotated[str | None, typer.Argument(help="Show this one's options.")] = None,
) -> None:
    """List the environments and experiments, or one environment's options."""
    if env is None:
        from covey.cli.experiments import shipped

        print_table("Environments", ["id", "game"], [(id, g.summary) for id, g in GAMES.items()])
        print(f"Experiments: {', '.join(shipped())}\nOptions: covey envs ID")
        return
    fields = options_type(env).model_fields
    rows = [(name, repr(f.default), f.description or "") for name, f in fields.items()]
    print_table(canonical_id(env), ["option", "default", "meaning"], rows)
    print(f"Players: {', '.join(make_game(env).players)}")


@app.command()
def train(
    experiment: Annotated[str, typer.Argument(help="A shipped experiment's name, or a file.")],
    minutes: Annotated[float | None, typer.Option(help="How long to train.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder in runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    settings: Settings = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to train on.")] = None,
) -> None:
    """Train through tune.run, and export the policy to OUT/policy."""
    from covey.cli.experiments import find_experiment, load_train
    from covey.cli.quiet import quiet_ray

    path = find_experiment(experiment)
    if minutes is not None and not 0 < minutes < math.inf:
        raise ValueError(f"--minutes must be above 0, not {minutes:g}")
    if resume and out is None:
        raise ValueError("--resume needs --out, the folder of the run")
    out = out or Path("runs") / f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    options = parse_pairs(settings)
    with quiet_ray():
        from covey.training.run_folder import open_run
        from covey.training.runs import Run, TrainingFailed

        run = Run(out, open_run(out, path.stem, options, resume), minutes, address)
        try:
            run.carry_out(load_train(path))
        except TrainingFailed as failure:
            print(f"covey: training failed: {printable(failure)}", file=sys.stderr)
            raise typer.Exit(1) from None
    print(f"Policy: {printable(out / 'policy')}")
    if run.interrupted:
        print(f"Go on with: covey train {printable(experiment)} --resume --out {printable(out)}")


@app.command()
def evaluate(
    env: str,
    players: Annotated[
        list[str], typer.Argument(help="Built-in names, exports or checkpoints (PATH@KEY=VALUE).")
    ],
    games: Annotated[int, typer.Option(help="Episodes for each player.")] = 1000,
    seed: Annotated[int, typer.Option(help="All players get the same episodes.")] = 0,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the results and GIFs.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score each player, with a 95% interval."""
    from covey.cli.quiet import quiet_ray
    from covey.evaluation import scoring

    entrants = [scoring.Entrant(player, *split_player(player)) for player in players]
    with quiet_ray():
        results = scoring.evaluate(env, parse_pairs(settings), entrants, games, seed, out)
    if as_json:
        print(json.dumps(results))
        return
    print_results(results)
    if out is not None:
        print(f"Results and GIFs: {printable(out)}")


@app.command()
def export(
    checkpoint: Annotated[Path, typer.Argument(help="An RLlib checkpoint that you trust.")],
    out: Annotated[Path, typer.Option(help="The folder to make.")],
) -> None:
    """Turn a checkpoint into an export, which holds no pickle."""
    from covey.cli.quiet import quiet_ray
    from covey.envs.files import require_unused

    require_unused(out, "choose another --out")
    with quiet_ray():
        from covey.policies.export import read_trained, write_export

        write_export(read_trained(checkpoint), out)
    print(f"Policy: {printable(out)}")


def main() -> None:
    try:
        status = app(args=sys.argv[1:] or ["--help"], prog_name="covey", standalone_mode=False)
    except typer.Abort:
        sys.exit(130)
    except (ValueError, OSError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else error
        print(f"covey: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)
        sys.exit(2)
    sys.exit(status)
