"""Values as people type them on a command line."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml

from covey.core.options import brief

if TYPE_CHECKING:
    from covey.evaluation.participants import Entrant

MEMORY_MB = 4096
_DAY = 86_400

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An environment option.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Python = Annotated[
    str | None, typer.Option(help="The interpreter for code: a path, or 'kaggle' for old bots.")
]
Sandbox = Annotated[
    bool, typer.Option("--sandbox", help="Hide the network and your files from code.")
]
TurnSeconds = Annotated[
    float | None, typer.Option(min=0, max=_DAY, help="Code's time for a turn. Default: 3.")
]
OverageSeconds = Annotated[
    float | None, typer.Option(min=0, max=_DAY, help="Its reserve for a game. Default: 60.")
]
MemoryMb = Annotated[int, typer.Option(min=64, max=2**24, help="Code's memory.")]

_WORDS = {"none": None, "null": None, "true": True, "false": False}
_NUMBERS = re.compile(r"[-+.\d][-+.\d_eE, ]*")


def parse_value(text: str) -> Any:
    """A number, None, a boolean, a list such as `[1, 2]` or `1,2`, a mapping, or else the text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.startswith(("[", "{")):
        try:
            return yaml.safe_load(text)
        except (yaml.YAMLError, RecursionError):
            raise ValueError(f"{brief(text)} is not a whole list or mapping; close it") from None
    if _NUMBERS.fullmatch(text):
        try:
            number = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            return text
        return list(number) if isinstance(number, tuple) else number
    return text


def parse_pairs(pairs: Iterable[str] | None, flag: str = "--set") -> dict[str, Any]:
    values = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise ValueError(f"{flag} {brief(pair)} must have the form KEY=VALUE")
        values[key.strip()] = parse_value(text)
    return values


def split_player(text: str) -> tuple[str, dict[str, Any]]:
    """`PATH@temperature=0,search=false` as the path and its settings."""
    source, at, settings = text.rpartition("@")
    if not at or "=" not in settings or Path(text).exists():
        return text, {}
    return source, parse_pairs(settings.split(","), "the player setting")


def entrant(text: str, python: str | None) -> "Entrant":
    from covey.evaluation.participants import Entrant
    from covey.evaluation.submissions.interpreters import portable_name

    source, settings = split_player(text)
    own = settings.pop("python", python)
    return Entrant(text, source, settings, portable_name(own and str(own), Path.cwd()))
