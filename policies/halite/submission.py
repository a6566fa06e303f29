"""`covey export --kaggle`: a Halite policy as one Python file that needs only numpy.

The file holds the text of the game's own kernels, run uncompiled, so that it cannot come to see
or decode anything differently from training.
"""

import ast
import base64
import inspect
import io
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.files import replacing
from covey.envs.halite import kaggle, observations, orders, state
from covey.policies.compatibility import needed_wrappers
from covey.policies.halite import agent as submission_agent
from covey.policies.networks.board import BoardModule, offsets_within
from covey.policies.policy_set import PolicySet
from covey.policies.trained_bots import playing_style

_START = '''"""A Halite IV agent for Kaggle, made by `covey export --kaggle`."""

import numpy as np

Array = np.ndarray
kernel = inline = helper = lambda function: function
'''
_PARTS: list[Any] = [state, observations, orders, kaggle.actions_to, submission_agent]
# Kaggle calls whatever was defined last.
_END = """AGENT = KaggleAgent(**{settings!r})


def agent(observation, configuration):
    return AGENT.act(observation, configuration)
"""


def write_submission(trained: PolicySet, path: Path) -> None:
    """Of several policies, it takes the one in the first seat."""
    game = kaggle.halite_of(trained.game)
    policy = min(trained.agents, key=lambda name: min(trained.agents[name]))
    if type(module := trained.modules[policy]) is not BoardModule:
        raise ValueError(
            f"policy {policy!r} is a {type(module).__name__}, but only a BoardModule can become a "
            "submission; train with the network that configure chooses"
        )
    if not module.network.layers.is_plain:
        raise ValueError(
            f"policy {policy!r} has layers that a submission lacks; train with relu, no layer norm "
            "and no head_fcnet_hiddens"
        )
    if wrappers := needed_wrappers(trained.game):
        raise ValueError(f"a submission cannot run the wrapper {wrappers[0]}; train without it")
    actor = {
        name.removeprefix("network."): values
        for name, values in module.get_state().items()
        if not name.startswith("network.critic.")
    }
    np.savez(archive := io.BytesIO(), **actor)
    settings = {
        "dilations": module.network.shape.dilations,
        "offsets": offsets_within(module.network.shape.reach),
        "temperature": float(playing_style(module, {})[1]),
        "safe_moves": game.options.safe_moves,
        "weights": base64.b64encode(archive.getvalue()).decode(),
    }
    parts = [_START, *map(_standing_alone, _PARTS), _END.format(settings=settings)]
    with replacing(path) as draft:
        draft.write_text("\n\n".join(parts), encoding="utf-8")


def _standing_alone(part: Any) -> str:
    """The source of a module or function, without its imports from covey."""
    source = inspect.getsource(part)
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("covey."):
            del lines[node.lineno - 1 : node.end_lineno]
    return "".join(lines)
