"""The commands. Each imports what it needs, so that mistakes are answered before Ray loads."""

import os
import sys

import typer

from covey.cli.check import check
from covey.cli.compare import compare
from covey.cli.envs import envs
from covey.cli.evaluate import evaluate, kaggle_python
from covey.cli.exploit import exploit
from covey.cli.export import export
from covey.cli.pursuit import solve
from covey.cli.replay import replay
from covey.cli.train import train
from covey.core.options import printable

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    help="Fast, exact multi-agent games and tree search for Ray RLlib.",
)
_COMMANDS = (envs, train, compare, evaluate, check, exploit, solve, replay, export, kaggle_python)
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    # Pictures go only into files, and pygame prints an error where it finds no display.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    try:
        status = app(args=sys.argv[1:] or ["--help"], prog_name="covey", standalone_mode=False)
    except typer.Abort:
        sys.exit(130)
    except (ValueError, OSError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else error
        print(f"covey: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)
        sys.exit(2)
    sys.exit(status)
