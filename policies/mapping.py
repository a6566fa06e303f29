"""What an `AlgorithmConfig` says about its game: which one, and which policy plays whom."""

from typing import Any

from covey.envs.game import Game
from covey.envs.registry import GAMES
from covey.envs.rllib_face import GameMultiAgentEnv, game_of

_TRIALS = 20  # enough calls to notice a mapping that draws at random


def is_game(env: Any) -> bool:
    """Whether a config's `env` is one of covey's games."""
    return env is GameMultiAgentEnv or (isinstance(env, str) and env.rpartition("/")[2] in GAMES)


def game_of_config(config: Any) -> Game[Any]:
    if config.env is GameMultiAgentEnv:
        game = game_of(config.env_config)
    elif is_game(config.env):
        game = game_of({**config.env_config, "game": config.env})
    else:
        raise ValueError(f"{config.env!r} is not a covey environment; choose one with configure")
    if game.continuous and not config.normalize_actions:
        raise ValueError(f"covey reads {game.id}'s actions as normalised; set normalize_actions")
    return game


class _NoEpisode:
    def __getattr__(self, name: str) -> Any:
        raise ValueError(
            "policy_mapping_fn looks at the episode, but here each agent needs one fixed policy; "
            "map by agent id alone"
        )


def fixed_mapping(config: Any, game: Game[Any]) -> list[str]:
    """The policy of each agent. A mapping that can vary is refused."""
    mapping = []
    for agent in game.agents:
        chosen = {config.policy_mapping_fn(agent, _NoEpisode()) for _ in range(_TRIALS)}
        if len(chosen) > 1:
            raise ValueError(
                f"policy_mapping_fn gives {agent} different policies at different times, but "
                "here each agent needs one fixed policy; map by agent id alone"
            )
        mapping.append(chosen.pop())
    return mapping
