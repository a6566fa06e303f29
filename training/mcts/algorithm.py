"""MCTS and its config: runners play by search while the learner trains on their earlier games."""

import copy
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from pydantic import Field
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.connectors.common import AddObservationsFromEpisodesToBatch
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.schedules.scheduler import Scheduler

from covey.callbacks import upgrade
from covey.core import ray_compat
from covey.core.bots import built_in_bots
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import Options, unknown, validate
from covey.core.state_ops import take_rows
from covey.envs.adapters.rllib import masked_space
from covey.envs.external.check import require_replays
from covey.policies.mapping import fixed_mapping, game_of_config
from covey.policies.mcts_module import MCTSModule, MCTSSettings, require_search
from covey.policies.networks.inputs import to_tensors
from covey.policies.search.models import RulesModel
from covey.policies.search.settings import SIMULATIONS_BESIDE_A_CLOCK, SearchSettings
from covey.training.mcts.learner import MCTSLearner
from covey.training.mcts.replay import ReplayBuffer
from covey.training.mcts.runner import POLICY, SearchEnvRunner
from covey.training.mcts.self_play import SelfPlay, sharpened
from covey.training.own_algorithm import OwnAlgorithmConfig

_OWN_STATE = "mcts"
_MINIBATCHES_AT_ONCE = 16  # bounds the memory of observations waiting to be learned from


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


class MCTSConfig(OwnAlgorithmConfig):
    """AlphaZero as it stands. `search(opponents="model")` makes it NSGZero, and
    `search(model="learned")` MuZero. docs/search.md describes each setting."""

    plays_all_seats = True
    first_model_keys = ("fcnet_hiddens", "fcnet_activation", "conv_filters", "weights")

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or MCTS)
        self.env_runner_cls = SearchEnvRunner
        self.num_envs_per_env_runner = 128
        self.rollout_fragment_length = 4
        self.train_batch_size = 256
        self.sample_timeout_s = None
        self.lr = 1e-3
        self.gamma = 1.0
        self.evaluation_config = {"explore": False}
        self.multi_agent(policies={POLICY}, policy_mapping_fn=one_policy)

        self.search_model = "rules"
        self.search_opponents = "search"
        self.temperature: Any = 1.0
        self.play_settings: dict[str, Any] = {}
        self.plays_by_search = True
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
        """Search settings that replace those of `search` in evaluation and in exports.

        With `search=False`, an export plays by its network unless it is told to search.
        """
        self.plays_by_search = settings.pop("search", self.plays_by_search)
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
        if bool(self.self_play_settings().teacher) != bool(self.teacher_steps):
            raise ValueError("self_play takes teacher and teacher_steps together; give both")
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
        if not issubclass(self.env_runner_cls or object, SearchEnvRunner):
            raise ValueError("MCTS needs an env_runner_cls that derives from SearchEnvRunner")
        if self.env is not None and self.covey_setup is None:
            self.check_game(game_of_config(self))

    def check_game(self, game: Game[Any]) -> None:
        require_search(game, learned=self.search_model == "learned")
        if set(fixed_mapping(self, game)) != {POLICY}:
            raise ValueError(f"MCTS has one policy, {POLICY!r}; leave out policy_mapping_fn")
        spec = self.rl_module_spec
        spec = (
            spec.rl_module_specs.get(POLICY, RLModuleSpec())
            if isinstance(spec, MultiRLModuleSpec)
            else spec
        )
        if not issubclass(spec.module_class or MCTSModule, MCTSModule):
            raise ValueError("MCTS needs an MCTSModule or a subclass; change rl_module_spec")
        if spec.module_class in (None, MCTSModule):
            self.check_networks(game.full.groups, spec.model_config)
        if self.teacher:
            taught = {agent for bot in built_in_bots(game, self.teacher) for agent in bot.agents}
            if taught != set(game.seats):
                raise ValueError(f"the teacher {self.teacher!r} must play every open seat")
        if self.resign_below is not None and len(game.teams) != 2:
            raise ValueError(f"resigning is for two teams, not {len(game.teams)}; leave it out")
        if self.search_model == "rules" and self.reanalyze_share:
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
                "plays_by_search": self.plays_by_search,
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


class MCTS(Algorithm):
    config: MCTSConfig

    @classmethod
    def get_default_config(cls) -> MCTSConfig:
        return MCTSConfig()

    def setup(self, config: MCTSConfig) -> None:
        super().setup(config)
        self._module = self.env_runner.module[POLICY]
        self._target = copy.deepcopy(self._module.predictor)
        self.replay = ReplayBuffer(
            self._module.game, self.config.replay_capacity, self._target.by_mover
        )
        self._rng = np.random.default_rng(self.config.seed)
        self._owed = 0.0  # minibatches that the steps sampled so far call for
        self._since_target = 0

    def training_step(self) -> None:
        group = self.env_runner_group
        if group.num_remote_env_runners():
            with ThreadPoolExecutor(1) as pool:
                sampling = pool.submit(self._sample)
                self._learn()
                results = sampling.result()
        else:
            results = self._sample()
        for result in results:
            if isinstance(result, Exception):
                raise result
        self.metrics.aggregate([metrics for _, metrics in results], key=keys.ENV_RUNNER_RESULTS)
        for played in (played for batch, _ in results for played in batch):
            if played.steps is not None:
                self.replay.add(played.steps)
                moves = np.count_nonzero(played.steps.left)
                self._owed += moves * self.config.replay_ratio / self.config.total_train_batch_size
        if not group.num_remote_env_runners():
            self._learn()
        with self.metrics.log_time((keys.TIMERS, keys.SYNCH_WORKER_WEIGHTS_TIMER)):
            group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)
        self.metrics.log_value("replay_size", self.replay.size, window=1)

    def _sample(self) -> list[Any]:
        group = self.env_runner_group
        with self.metrics.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)):
            if not group.num_remote_env_runners():
                return [_sample(self.env_runner)]
            timeout = self.config.sample_timeout_s
            return group.foreach_env_runner(
                _sample, local_env_runner=False, timeout_seconds=timeout
            )

    def _learn(self) -> None:
        config, size = self.config, self.config.total_train_batch_size
        unroll = config.unroll_steps if config.search_model == "learned" else 0
        sampled = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        target = RulesModel(self.replay.game, self._target)
        while count := min(int(self._owed), _MINIBATCHES_AT_ONCE):
            if self._since_target >= config.target_network_update_freq:
                self._target.load_state_dict(self._module.predictor.state_dict())
                self._since_target = 0
            rows = self.replay.draw(count * size, self._rng)
            stale = rows[self._rng.random(len(rows)) < config.reanalyze_share]
            self._reanalyze(np.unique(self.replay.unrolled(stale, unroll)[0]))
            columns = self.replay.batch(
                rows,
                unroll,
                config.n_step,
                config.gamma,
                lambda state: target.evaluate(state).value,
                self._rng,
            )
            with self.metrics.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
                results = self.learner_group.update(
                    # RLlib counts this many env steps as trained on for each minibatch.
                    batch=MultiAgentBatch({POLICY: SampleBatch(columns)}, size),
                    timesteps={sampled[1]: self.metrics.peek(sampled, default=0)},
                    minibatch_size=size,
                )
            self.metrics.aggregate(results, key=keys.LEARNER_RESULTS)
            self._owed -= count
            self._since_target += count

    def _reanalyze(self, rows: Array) -> None:
        """Replace the stored policies at `rows` by a fresh search with the latest weights."""
        self.metrics.log_value("reanalyzed_steps", len(rows), reduce="sum")
        if not len(rows) or self.replay.steps is None:
            return
        module, game = self._module, self.replay.game
        state, policy = take_rows(self.replay.steps.state, rows), self.replay.steps.policy[rows]
        teams = [game.teams.index(team) for team in module.settings.teams]
        agents = np.flatnonzero(np.isin(game.team_of, teams))
        search = self.config.search_settings(explore=True).changed(reuse_subtree=False)
        for bot in module.bots(agents.tolist(), search, temperature=1.0, explore=True):
            rng = self._rng.integers(2**63, size=len(rows)).astype(np.uint64)
            asked, found = bot.decide((rng,), state, np.zeros(policy.shape[:3], np.int64))
            if found is not None:
                policy[np.ix_(asked, bot.agents)] = found.policy[:, bot.agents]
        policy[game.status(state) != ACTING] = 0
        self.replay.steps.policy[rows] = sharpened(policy, 1 / self.config.target_temperature)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if ray_compat.wants_component(self, _OWN_STATE, components, not_components):
            state[_OWN_STATE] = {
                "replay": self.replay.get_state(),
                "target": {k: v.cpu().numpy().copy() for k, v in self._target.state_dict().items()},
                "counters": (self._owed, self._since_target),
                "rng": self._rng.bit_generator.state,
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get(_OWN_STATE):
            self.replay.set_state(upgrade.replay(own["replay"], self.replay.game))
            self._target.load_state_dict(to_tensors(own["target"]))
            self._owed, self._since_target = own["counters"]
            self._rng.bit_generator.state = own["rng"]


def _sample(runner: Any) -> Any:
    """An exception comes back as a value. RLlib would log it and try again for ever."""
    try:
        return runner.sample(), runner.get_metrics()
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error
