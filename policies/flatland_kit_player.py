"""What plays in a folder from `covey export --flatland-kit`. It needs neither Ray nor torch."""

import importlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.registry import make_game
from covey.policies.compatibility import viewed_as
from covey.policies.flatland import CoveyPolicy
from covey.policies.network_bot import NetworkBot
from covey.policies.networks.inputs import module_input

PLAYER, NETWORK = "player.json", "network.onnx"
#: Crowded, with stops and malfunctions, so that an episode calls every kernel that a player has.
_WARM_UP_LEVEL = {"n_agents": 20, "x_dim": 50, "y_dim": 50, "n_cities": 4, "line_length": 3}
_WARM_UP_SEARCH = {"iterations": 200, "repair_iterations": 20}


class Graph:
    """A network as `tracing` left it, with its OnnxSettings."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to its makers over the network
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options)
        self.observation_space = spaces.Dict() if settings["masks"] else None
        #: Of its memory.
        self.size: int = settings.get("memory", 0)

    def logits(self, views: Array, legal: Array, memory: Array | None) -> Array:
        """`memory` moves on in place."""
        seen = module_input(self, views, legal)
        given = (seen if isinstance(seen, dict) else {"observation": seen}) | {"memory_in": memory}
        inputs = {own.name: given[own.name] for own in self._session.get_inputs()}
        logits, *after = self._session.run(None, inputs)
        if memory is not None:
            memory[...] = after[0]
        return logits


class GraphBot(NetworkBot):
    @staticmethod
    def _stepper_of(module: Graph) -> Graph | None:
        return module if module.size else None

    def _forward(self, views: Array, legal: Array, recalled: Array | None) -> Array:
        return self.module.logits(views, legal, recalled)


@dataclass(frozen=True)
class Network:
    """A PlayerSource: one Graph for all the agents of the game `trained_on`."""

    graph: Graph
    trained_on: Game[Any]
    temperature: float

    kind: ClassVar[str] = "trained"

    def identity(self) -> str:
        return NETWORK

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        viewed = viewed_as(self.trained_on, game)
        bot = GraphBot(viewed, range(len(viewed.agents)), self.graph, self.temperature)
        bot.takes_handed = False
        return [bot] if viewed is game.full else game.full.adopt([bot])


def read_player(folder: Path) -> tuple[str | Network, dict[str, Any]]:
    """The player in a submission's package, and its settings."""
    stored = json.loads((folder / PLAYER).read_bytes())
    if not (network := stored.get("network")):
        return stored["player"], stored["settings"]
    graph, game = Graph(folder / NETWORK, network), make_game(network["game"], **network["options"])
    return Network(graph, game, network["temperature"]), stored["settings"]


def warm_up(folder: Path) -> None:
    """Play one small episode in flatland-rl, after which the kernels are on disk."""
    player, settings = read_player(folder)
    if player == "planner":  # its own budget may be half an hour
        settings = {k: v for k, v in settings.items() if "seconds" not in k} | _WARM_UP_SEARCH
    generate = importlib.import_module("flatland.env_generation.env_generator").env_generator
    builder = importlib.import_module("flatland.envs.observations").FullEnvObservation()
    rewards = importlib.import_module("flatland.envs.rewards").ECML2026Rewards()
    env = generate(seed=1, obs_builder_object=builder, rewards=rewards, **_WARM_UP_LEVEL)[0]
    policy = CoveyPolicy(player, **settings)
    while not env.dones["__all__"]:
        env.step(policy.act_many(env.get_agent_handles(), [env]))
    arrived = np.count_nonzero([agent.arrival_time is not None for agent in env.agents])
    print(f"Compiled. In a trial episode {arrived} of {len(env.agents)} trains arrived.")
