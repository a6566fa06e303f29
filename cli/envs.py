"""`covey envs`."""

from typing import Annotated

import typer

from covey.cli.printing import print_table


def envs(
    env: Annotated[str | None, typer.Argument(help="Show this one's options.")] = None,
) -> None:
    """List the environments and experiments, or one environment's options."""
    from covey.envs.registry import make_game, options_type, registered_ids, summary_of

    if env is None:
        from covey.cli.experiments import shipped

        games = [(id, summary_of(id)) for id in registered_ids()]
        print_table("Environments", ["id", "game"], games)
        print(f"Experiments: {', '.join(shipped())}\nOptions: covey envs ID")
        return
    from covey.policies.shipped import player_names

    game, fields = make_game(env), options_type(env).model_fields
    rows = [(name, repr(f.default), f.description or "") for name, f in fields.items()]
    print_table(game.id, ["option", "default", "meaning"], rows)
    print(f"Players: {', '.join(player_names(game))}")
