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

from covey.core import choices as core_choices
from covey.core.files import replacing
from covey.envs.halite import choices, kaggle, observations, offers, orders, plans, state, units
from covey.envs.halite.farmer import chase, land, plan, tasks
from covey.envs.halite.farmer.traits import Traits
from covey.policies.compatibility import needed_wrappers
from covey.policies.halite import agent, board_agent, plans_agent, units_agent
from covey.policies.networks.board import BoardModule, offsets_within
from covey.policies.networks.layers import Layers
from covey.policies.networks.units import UnitsModule
from covey.policies.policy_set import PolicySet
from covey.policies.trained_bots import playing_style

_START = '''"""A Halite IV agent for Kaggle, made by `covey export --kaggle`."""

from __future__ import annotations  # so that it runs under Python 3.8

import numpy as np

Array = np.ndarray
kernel = inline = helper = subroutine = lambda function: function
'''
_SHARED: list[Any] = [state, orders, kaggle.actions_to, agent]
_CHOICES: list[Any] = [core_choices, units, offers, choices, units_agent]
#: For each observation: the class that plays, the prefix of the actor's weights, and its code.
_AGENTS: dict[str, tuple[str, str, list[Any]]] = {
    "planes": ("BoardAgent", "network.", [observations, board_agent]),
    "choices": ("UnitsAgent", "actor.", _CHOICES),
    "plans": ("PlansAgent", "actor.", [*_CHOICES, chase, land, tasks, plan, plans, plans_agent]),
}
# Kaggle calls whatever was defined last.
_END = """AGENT = {kind}(**{settings!r})


def agent(observation, configuration):
    return AGENT.act(observation, configuration)
"""


def write_submission(trained: PolicySet, path: Path) -> None:
    """Of several policies, it takes the one in the first seat."""
    game = kaggle.halite_of(trained.game)
    policy = min(trained.agents, key=lambda name: min(trained.agents[name]))
    module = trained.modules[policy]
    if type(module) not in (BoardModule, UnitsModule):
        raise ValueError(
            f"policy {policy!r} is a {type(module).__name__}, but only a BoardModule or a "
            "UnitsModule can become a submission; train with the network that configure chooses"
        )
    if not Layers.of(module.model_config).is_plain or module.is_stateful():
        raise ValueError(
            f"policy {policy!r} has layers that a submission lacks; train with relu, no layer "
            "norm, no head_fcnet_hiddens and no use_lstm"
        )
    if wrappers := needed_wrappers(trained.game):
        raise ValueError(f"a submission cannot run the wrapper {wrappers[0]}; train without it")
    kind, prefix, modules = _AGENTS[game.options.observation]
    actor = {
        name.removeprefix(prefix): values
        for name, values in module.get_state().items()
        if name.startswith(prefix) and not name.startswith(f"{prefix}critic.")
    }
    np.savez(archive := io.BytesIO(), **actor)
    settings: dict[str, Any] = {
        "temperature": float(playing_style(module, {})[1]),
        "safe_moves": game.options.safe_moves,
        "weights": base64.b64encode(archive.getvalue()).decode(),
    }
    if isinstance(module, BoardModule):
        shape = module.network.shape
        settings |= {"dilations": shape.dilations, "offsets": offsets_within(shape.reach)}
    elif game.options.observation == "plans":
        settings["traits"] = {name: float(own) for name, own in Traits()._asdict().items()}
    parts = [_START, *map(_standing_alone, _SHARED + modules)]
    with replacing(path) as draft:
        text = "\n\n".join([*parts, _END.format(kind=kind, settings=settings)])
        draft.write_text(text, encoding="utf-8")


def _standing_alone(part: Any) -> str:
    """The source of a module or function, without its imports from covey."""
    source = inspect.getsource(part)
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("covey."):
            del lines[node.lineno - 1 : node.end_lineno]
    return "".join(lines)
