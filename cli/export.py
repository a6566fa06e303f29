"""`covey export`."""

from pathlib import Path
from typing import Annotated

import typer

from covey.cli import arguments
from covey.cli.quiet import quiet_ray
from covey.core.files import claim_file, claim_folder
from covey.core.options import printable


def export(
    # As text, since a Path would make ./trained the name of the shipped player.
    checkpoint: Annotated[
        str,
        typer.Argument(
            help="A checkpoint that you trust, or a run. With --flatland-kit any player, whose "
            "settings follow as PLAYER@KEY=VALUE."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to make, or with --kaggle the file.")],
    kaggle: Annotated[
        bool, typer.Option("--kaggle", help="Halite: write a submission that needs only numpy.")
    ] = False,
    flatland_kit: Annotated[
        bool,
        typer.Option("--flatland-kit", help="Flatland: write a submission with its Dockerfile."),
    ] = False,
) -> None:
    """Turn a checkpoint into an export, which holds no pickle, or a player into a submission."""
    if kaggle and flatland_kit:
        raise ValueError("--kaggle is for Halite and --flatland-kit for Flatland; give one of them")
    with claim_file(out) if kaggle else claim_folder(out, "choose another --out"), quiet_ray():
        if flatland_kit:
            from covey.policies.flatland_kit import write_kit

            write_kit(arguments.entrant(checkpoint, None), out)
        else:
            _write_trained(checkpoint, out, kaggle)
    print(f"{'Submission' if kaggle or flatland_kit else 'Policy'}: {printable(out)}")


def _write_trained(checkpoint: str, out: Path, kaggle: bool) -> None:
    if kaggle and out.exists():
        raise ValueError(f"{out}: already exists; give --out the name of a new file")
    from covey.envs.registry import make_game
    from covey.policies.export import policies_of, write_export
    from covey.policies.halite.submission import write_submission
    from covey.policies.shipped import TRAINED, shipped_export

    shipped = kaggle and checkpoint == TRAINED and shipped_export(make_game("Halite-v0"))
    (write_submission if kaggle else write_export)(policies_of(shipped or checkpoint), out)
