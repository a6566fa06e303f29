"""Loads a submission, and answers each line of JSON with another."""

from __future__ import annotations

import json
import os
import sys

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

_MOST_ARGUMENTS = 2
_HAS_STAR_ARGS = 0x04  # among a code object's flags


class Caller:
    """Calls a submission's function with as many of the arguments as it takes."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.count, self.certain = _count_parameters(function)

    def __call__(self, arguments: list[Any]) -> Any:
        certain, self.certain = self.certain, True
        try:
            return self.function(*arguments[: self.count])
        except TypeError as error:
            # Behind a decorator's *args, only a call shows that the function takes fewer.
            if certain or not str(error).endswith(("were given", "was given")):
                raise
            self.count -= 1
            return self.function(*arguments[: self.count])


def _count_parameters(function: Any) -> tuple[int, bool]:
    """How many arguments to give, and whether that is sure to be right."""
    if type(function) is type(load) and not function.__code__.co_flags & _HAS_STAR_ARGS:
        return function.__code__.co_argcount, True
    import inspect

    # The outer signature first: a decorator may take other arguments than what it wraps.
    for inner in (False, True):
        try:
            parameters = inspect.signature(function, follow_wrapped=inner).parameters.values()
        except (TypeError, ValueError):
            continue
        if all(p.kind != p.VAR_POSITIONAL for p in parameters):
            count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
            return min(count, _MOST_ARGUMENTS), not inner
    return _MOST_ARGUMENTS, False


def load(setup: dict[str, Any], protocol: Any) -> tuple[str, Caller]:
    """The name and the function that play."""
    import random

    random.seed(setup["seed"])
    if setup["numpy"]:
        import numpy

        numpy.random.seed(setup["seed"] % 2**32)
    if setup["confined"]:
        from .shared_memory import keep_private

        keep_private(setup["multiprocessing"])
    if sys.version_info >= (3, 14) or sys.platform == "darwin":
        # There the default is a new interpreter, which would not find the submission's functions.
        from multiprocessing import context

        vars(context._default_context).update(_default_context=context.ForkContext())
    path = os.path.abspath(setup["main"])
    sys.argv = [path]
    sys.path.insert(0, os.getcwd())
    if hasattr(protocol, "load"):
        name, function = protocol.load(setup["main"])
        return name, Caller(function)
    # A real module, so that dataclasses and pickle find what it defines.
    module = sys.modules["submission"] = type(sys)("submission")
    module.__file__ = path
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), vars(module))
    for name, value in reversed(list(vars(module).items())):
        if callable(value) and protocol.may_play(name):
            return name, Caller(value)
    raise NameError("the file defines no function " + protocol.FUNCTION)


def _encode(reply: dict[str, Any]) -> bytes:
    try:
        line = json.dumps(reply, default=lambda array: array.tolist())
    except (AttributeError, TypeError, ValueError, RecursionError):
        line = json.dumps({"rubbish": repr(reply["action"])[:200]})
    return line.encode() + b"\n"


def _innermost(frames: Any, home: str) -> str | None:
    """The last of `frames` in the submission's own files. A syntax error names its own place."""
    for frame in reversed(frames):
        if frame.filename.startswith(home):
            return f"{frame.filename[len(home) :]}, line {frame.lineno}"
    return None


def main(setup: dict[str, Any]) -> None:
    protocol = __import__(setup["protocol"], globals(), level=1)
    os.set_inheritable(setup["talk"], False)
    home = os.path.join(os.getcwd(), "")
    with open(setup["talk"], "rb") as requests, open(setup["talk"], "wb", closefd=False) as replies:
        replies.write(b"{}\n")  # the clock starts now: loading counts towards the first turn
        replies.flush()
        function = None
        for line in requests:
            reply: dict[str, Any] = {"loading": function is None}
            try:
                if function is None:
                    reply["callable"], function = load(setup, protocol)
                    reply["loading"] = False
                reply["action"] = function(protocol.decode(line))
            except Exception as error:
                import traceback

                traceback.print_exc()
                reply["error"] = [type(error).__name__, str(error)[:300]]
                reply["where"] = _innermost(traceback.extract_tb(error.__traceback__), home)
            replies.write(_encode(reply))
            replies.flush()
