"""Values as people type them on a command line."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from covey.envs.options import brief

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An environment option.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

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
