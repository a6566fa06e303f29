"""The settings of the MCTS algorithm."""

from typing import Any, Self

from pydantic import Field
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.connectors.common import AddObservationsFromEpisodesToBatch
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils.schedules.scheduler import Scheduler

from covey.core.game import Game
from covey.core.options import Options, unknown, validate
from covey.envs.adapters.rllib import masked_space
from covey.envs.external.check import require_copies, require_replays
from covey.envs.external.game import ExternalGame
from covey.policies.mapping import game_of_config
from covey.policies.mcts_module import MCTSModule, MCTSSettings, require_choices
from covey.policies.search.settings import SIMULATIONS_BESIDE_A_CLOCK, SearchSettings
from covey.training.mcts.learner import MCTSLearner
from covey.training.mcts.runner import POLICY, SearchEnvRunner
from covey.training.mcts.self_play import SelfPlay


class TrainingSettings(Options):
    replay_capacity: int = Field(100_000, ge=2)
    replay_ratio: float = Field(8.0, gt=0)
    vf_loss_coeff: float = Field(1.0, ge=0)
    target_temperature: float = Field(1.0, gt=0)
    n_step: int | None = Field(None, ge=1)
    unroll_steps: int = Field(5, ge=1, le=100)
    target_network_update_freq: int = Field(100, ge=1)
    reanalyze_share: float = Field(0.0, ge=0, le=1)


def one_policy(agent: str, episode: Any = None, **kwargs: Any) -> str:
    return POLICY


class MCTSConfig(AlgorithmConfig):
    """AlphaZero as it stands. `search(opponents="model")` makes it NSGZero, and
    `search(model="learned")` MuZero. docs/search.md describes each setting."""

    def __init__(self, algo_class: type | None = None) -> None:
        from covey.training.mcts.algorithm import MCTS

        super().__init__(algo_class=algo_class or MCTS)
        self.env_runner_cls = SearchEnvRunner
        self.num_envs_per_env_runner = 128
        self.rollout_fragment_length = 4
        self._train_batch_size_per_learner = 256
        self.lr = 1e-3
        self.gamma = 1.0
        self.evaluation_config = {"explore": False}
        self.multi_agent(policies={POLICY}, policy_mapping_fn=one_policy)

        self.search_model = "rules"
        self.search_opponents = "search"
        self.temperature: Any = 1.0
        self.play_settings: dict[str, Any] = {}
        # Plain attributes, so that Tune can vary each of them.
        for name, value in (*SearchSettings(), *TrainingSettings(), *SelfPlay()):
            setattr(self, name, value)

    def search(
        self,
        *,
        model: str | None = None,
        opponents: str | None = None,
        temperature: Any = None,
        **settings: Any,
    ) -> Self:
        self.search_model = model or self.search_model
        self.search_opponents = opponents or self.search_opponents
        self.temperature = self.temperature if temperature is None else temperature
        if settings.get("seconds") is not None:
            settings.setdefault("simulations", SIMULATIONS_BESIDE_A_CLOCK)
        for name, value in settings.items():
            if name not in SearchSettings.model_fields:
                raise unknown("search setting", name, SearchSettings.model_fields)
            if isinstance(value, int | float | str):  # a Tune search space is checked later
                validate(SearchSettings, {name: value}, "search setting")
            setattr(self, name, value)
        return self

    def playing(self, **settings: Any) -> Self:
        """Search settings that replace those of `search` in evaluation and in exports."""
        self.play_settings = self.play_settings | settings
        return self

    def self_play(self, **settings: Any) -> Self:
        """How the episodes to learn from begin and end."""
        for name, value in settings.items():
            if name not in SelfPlay.model_fields:
                raise unknown("self-play setting", name, SelfPlay.model_fields)
            setattr(self, name, value)
        return self

    def self_play_settings(self) -> SelfPlay:
        return validate(SelfPlay, self._values(SelfPlay), "self-play setting")

    def search_settings(self, explore: bool) -> SearchSettings:
        settings = validate(SearchSettings, self._values(SearchSettings), "search setting")
        return settings if explore else settings.changed(**self.play_settings)

    def training(self, **settings: Any) -> Self:
        for name in settings.keys() & TrainingSettings.model_fields.keys():
            setattr(self, name, settings.pop(name))
        super().training(**settings)
        return self

    def _values(self, kind: type[Options]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in kind.model_fields}

    def validate(self) -> None:
        super().validate()
        validate(TrainingSettings, self._values(TrainingSettings), "training setting")
        self.self_play_settings()
        reuse = [self.search_settings(explore).reuse_subtree for explore in (True, False)]
        kinds = {"teams": [""], "model": self.search_model, "opponents": self.search_opponents}
        validate(MCTSSettings, kinds, "search setting")
        Scheduler.validate(
            fixed_value_or_schedule=self.temperature,
            setting_name="temperature",
            description="temperature",
        )
        if any(reuse) and self.search_model == "learned":
            raise ValueError(
                "reuse_subtree needs the true rules; leave it off with a learned model"
            )
        if set(self.policies) != {POLICY}:
            raise ValueError(
                f"MCTS trains one policy, {POLICY!r}, for all agents; leave multi_agent"
            )
        if self.minibatch_size is not None or self.num_epochs != 1:
            raise ValueError("MCTS takes no epochs or minibatches; set replay_ratio in their place")
        SearchEnvRunner.check_settings(self)
        if self.env is not None:
            self.check_game(game_of_config(self))

    def check_game(self, game: Game[Any]) -> None:
        require_choices(game)
        if self.resign_below is not None and len(game.teams) != 2:
            raise ValueError(f"resigning is for two teams, not {len(game.teams)}; leave it out")
        if isinstance(game, ExternalGame) and self.search_model == "rules":
            require_copies(game)
            if self.reanalyze_share != 0:
                require_replays(game, "reanalyze_share")

    def get_default_learner_class(self) -> type:
        return MCTSLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(MCTSModule)

    def get_multi_rl_module_spec(self, **arguments: Any) -> Any:
        """The module plans in the game, so it is told which."""
        spec, game = super().get_multi_rl_module_spec(**arguments), game_of_config(self)
        spec.rl_module_specs[POLICY].model_config |= {
            "game": (game.source, game.options.given()),
            "mcts": {
                "teams": list(game.teams),
                "model": self.search_model,
                "opponents": self.search_opponents,
                "gamma": self.gamma,
                "search": dict(self.search_settings(explore=False)),
            },
        }
        return spec

    def build_env_to_module_connector(self, **arguments: Any) -> Any:
        """Search observes the game itself, so agents need not be mapped to modules."""
        bare = self.copy(copy_frozen=False)
        bare.add_default_connectors_to_env_to_module_pipeline = False
        pipeline = AlgorithmConfig.build_env_to_module_connector(bare, **arguments)
        pipeline.append(AddObservationsFromEpisodesToBatch())  # an empty one has no spaces
        return pipeline

    def get_multi_agent_setup(self, *, policies: Any = None, **arguments: Any) -> Any:
        """One policy plays groups with unlike spaces, which RLlib would refuse to infer."""
        game = game_of_config(self)
        group = game.groups[0]
        spec = PolicySpec(None, masked_space(group), group.action_space())
        return super().get_multi_agent_setup(policies={POLICY: spec}, **arguments)
