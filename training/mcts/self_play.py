"""Self-play: running worlds, the bots that play them, and how their episodes begin and end."""

import numpy as np
from pydantic import Field
from ray.rllib.utils import metrics as keys

from covey.core.bots import Lineup, RandomBot, built_in_bots
from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array
from covey.core.options import Options
from covey.core.rng import next_seeds
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.policies.search.bot import SearchBot
from covey.policies.search.models import team_rewards
from covey.training.mcts.replay import Recorder
from covey.training.rollouts.episodes import Figures, RunningEpisodes, SampleStats

_NOBODY = -1


class SelfPlay(Options):
    """docs/own-games.md describes each. A move is one step of the game."""

    opening_moves: int = Field(0, ge=0)
    temperature_moves: int | None = Field(None, ge=0)
    max_moves: int | None = Field(None, ge=1)
    resign_below: float | None = Field(None, ge=-1, lt=0)
    played_out_share: float = Field(0.1, ge=0, le=1)
    teacher: str | None = None
    teacher_steps: int = Field(0, ge=0)


class SelfPlayEpisodes(RunningEpisodes):
    def __init__(
        self,
        worlds: Worlds,
        bots: list[SearchBot],
        count: int | None,
        seed: int,
        gamma: float,
        rules: SelfPlay,
    ) -> None:
        super().__init__(worlds, count)
        self.bots, self.rules = bots, rules
        self.recorder = Recorder(worlds.count, gamma)
        self._lineup = Lineup(bots)
        self._memories = self._lineup.allocate(worlds.count)
        #: While it is set, the networks play without search and learn what the teacher would do.
        self.taught = False
        self._teacher = Lineup(built_in_bots(worlds.game, rules.teacher)) if rules.teacher else None
        self._lessons = self._teacher.allocate(worlds.count) if self._teacher else ()
        self._rng = np.random.SeedSequence(seed).generate_state(worlds.count, np.uint64)
        self._luck = np.random.default_rng(seed)
        self._opener = RandomBot(worlds.game.full, worlds.game.seats.tolist())
        self._opening = np.zeros(worlds.count, np.int64)  # random moves in each world's episode
        self._played_out = np.zeros(worlds.count, np.bool_)
        self._resigner = np.full(worlds.count, _NOBODY)  # the first team to give up hope
        self._seat(np.arange(worlds.count))

    def _seat(self, rows: Array) -> None:
        state = self.worlds.game.full_state(self.worlds.state)
        self._lineup.reset(self._memories, state, rows, next_seeds(self._rng, rows))
        if self._teacher:
            self._teacher.reset(self._lessons, state, rows, next_seeds(self._rng, rows))
        self._opening[rows] = self._luck.integers(self.rules.opening_moves + 1, size=len(rows))
        self._played_out[rows] = self._luck.random(len(rows)) < self.rules.played_out_share
        self._resigner[rows] = _NOBODY

    def step(self, stats: SampleStats, sharpness: float) -> None:
        worlds, game, full = self.worlds, self.worlds.game, self.worlds.game.full
        state, running = game.full_state(worlds.state), ~worlds.over
        acting, asked = full.status(state) == ACTING, np.zeros(full.status(state).shape, np.bool_)
        asked[:, game.seats] = (game.status(worlds.state) == ACTING) & running[:, None]
        opening = worlds.lengths < self._opening
        learned = running & ~opening & game.instructive(worlds.state)
        with stats.timed(keys.RLMODULE_INFERENCE_TIMER):
            actions, policy = self._decide(asked, opening, learned)
        policy = sharpened(policy, sharpness) * asked[..., None, None]

        rows = np.flatnonzero(learned)
        before = take_rows(state, rows)
        with stats.timed(keys.ENV_STEP_TIMER):
            own_rewards, ended = worlds.step(actions[:, game.seats, : game.units])
        rewards = np.zeros(actions.shape[:2])
        if seated := game.seated_moves(worlds.state):
            others = acting & ~asked
            actions[others], rewards[...] = seated[0][others], seated[1]
            # The model of a seated opponent learns what it really did.
            others[:, game.seats] = False
            policy[others] = actions[others][..., None] == np.arange(full.choices)
        actions[~acting] = 0
        rewards[:, game.seats] += own_rewards
        resigned, capped = self._cut_short(rewards)
        reward = team_rewards(full, before, rewards[rows])
        self.recorder.move(rows, before, actions[rows], policy[rows], reward)

        self.count_step(stats, running, asked[:, game.seats])
        if len(ended := np.concatenate([ended, resigned, capped])):
            final = take_rows(state, ended)
            # Nothing follows a resignation. After a cap the value is bootstrapped.
            full.status(final)[np.isin(ended, resigned)] = TERMINATED
            self.recorder.end(ended, final, game.instructive(worlds.state)[ended])
            self._seat(self.end(stats, ended, self._events(ended, resigned, capped)))

    def _decide(self, asked: Array, opening: Array, learned: Array) -> tuple[Array, Array]:
        """Actions (W, A, U), and what the search would teach the prior (W, A, U, K)."""
        worlds, full, rules = self.worlds, self.worlds.game.full, self.rules
        state, actions = worlds.game.full_state(worlds.state), full.blank_actions(worlds.count)
        policy = np.zeros((*actions.shape, full.choices), np.float32)
        if opening.any():
            self._opener.act(self._rng, state, actions)
        cut_off = np.inf if rules.temperature_moves is None else rules.temperature_moves
        warmth = learned & (worlds.lengths < cut_off)
        if self.taught and self._teacher:
            self._teacher.act(self._lessons, state, advice := full.blank_actions(worlds.count))
            policy[...] = advice[..., None] == np.arange(full.choices)
        for bot, memory in zip(self.bots, self._memories, strict=True):
            bot = bot.without_search() if self.taught else bot
            rows, found = bot.decide(memory, state, actions, asked & ~opening[:, None], warmth)
            if found is None:
                continue
            policy[np.ix_(rows, bot.agents)] = found.policy[:, bot.agents]
            if rules.resign_below is not None:
                hopeless = found.value[:, bot.planner.team] < rules.resign_below
                self._resigner[rows[hopeless & (self._resigner[rows] == _NOBODY)]] = (
                    bot.planner.team
                )
        return actions, policy

    def _cut_short(self, rewards: Array) -> tuple[Array, Array]:
        """End the episodes that are resigned, paying 1 and -1, and those at the cap on moves."""
        worlds, game = self.worlds, self.worlds.game
        resigned = np.flatnonzero((self._resigner != _NOBODY) & ~self._played_out & ~worlds.over)
        result = np.where(game.full.team_of == self._resigner[resigned, None], -1, 1)
        rewards[resigned] += result
        worlds.returns[resigned] += result[:, game.seats]
        worlds.over[resigned] = True
        capped = np.flatnonzero((worlds.lengths >= (self.rules.max_moves or np.inf)) & ~worlds.over)
        worlds.over[capped] = True
        if len(capped):  # or a pool's record would leave out exactly the long games
            game.finish(worlds.state, capped)
        return resigned, capped

    def _events(self, ended: Array, resigned: Array, capped: Array) -> Figures:
        """For each thing that can happen to an episode, whether it did to those that `ended`."""
        events: Figures = {}
        if self.rules.max_moves is not None:
            events["self_play", "capped"] = np.isin(ended, capped)
        if self.rules.resign_below is not None:
            events["self_play", "resigned"] = np.isin(ended, resigned)
            game, resigner = self.worlds.game, self._resigner[ended]
            tested = self._played_out[ended] & (resigner != _NOBODY) & ~np.isin(ended, capped)
            own = game.full.team_of[game.seats] == resigner[:, None]
            survived = (self.worlds.returns[ended] * own).sum(axis=1) >= 0
            events["self_play", "wrong_to_resign"] = np.where(tested, survived, np.nan)
        return events


def sharpened(policy: Array, sharpness: float) -> Array:
    powers = (policy / policy.max(axis=-1, keepdims=True).clip(min=1e-30)) ** sharpness
    return powers / powers.sum(axis=-1, keepdims=True).clip(min=1)
