"""What an `AlgorithmConfig` says about its game: which one, and which policy plays whom."""

from typing import Any

from ray.tune.registry import ENV_CREATOR, _global_registry

from covey.core.game import Game
from covey.envs.adapters.rllib import GameMultiAgentEnv, game_of
from covey.envs.registry import is_own

_TRIALS = 20  # enough calls to notice a mapping that draws at random


def registered_maker(env: Any) -> Any:
    """What a user gave to Tune's `register_env` under this name, or else `env` itself."""
    named = isinstance(env, str) and not is_own(env) and _global_registry.contains(ENV_CREATOR, env)
    return _global_registry.get(ENV_CREATOR, env) if named else env


def searches(config: Any) -> bool:
    """Whether it is an MCTSConfig, which lies in a later folder."""
    return hasattr(config, "search_settings")


def env_config_of(config: Any) -> dict[str, Any]:
    """For a GameMultiAgentEnv of the config's environment."""
    # Only search sees an ordinary environment through covey's eyes unless `configure` says so.
    adapts = config.env is not None and searches(config)
    if not (adapts or config.env is GameMultiAgentEnv or is_own(config.env)):
        raise ValueError(f"{config.env!r} is not a covey environment; choose one with configure")
    named = {} if config.env is GameMultiAgentEnv else {"game": registered_maker(config.env)}
    return {**config.env_config, **named}


def game_of_config(config: Any) -> Game[Any]:
    game = game_of(env_config_of(config))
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


def agents_by_policy(config: Any, game: Game[Any]) -> dict[str, list[str]]:
    agents: dict[str, list[str]] = {}
    for agent, policy in zip(game.agents, fixed_mapping(config, game), strict=True):
        agents.setdefault(policy, []).append(agent)
    return agents
