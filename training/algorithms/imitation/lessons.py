"""Whole games on the sampler, with the teacher's actions for the first seat."""

from typing import Any

import numpy as np

from covey.callbacks.metrics import GAME_RESULTS
from covey.core import ray_compat
from covey.core.bots import Lineup
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.policies.network_bot import NetworkBot
from covey.training.algorithms.imitation.examples import Examples, discounted
from covey.training.sampling import results
from covey.training.sampling.episodes import EpisodeColumns, SampleStats
from covey.training.sampling.runner import ArrayEnvRunner
from covey.training.sampling.sampler import Actor, Recorder, Sampler
from covey.training.sampling.step import Decisions, Rollout, Step
from covey.training.sampling.units import decision_recorder, network_actor

_OPENING = 2  # steps that come once a game and decide all of it, and so are always kept


class TeacherActor(Actor):
    """Where the student plays, it is taught on the positions that its own mistakes lead to."""

    def __init__(self, runner: Any, worlds: Worlds) -> None:
        super().__init__(runner, worlds)
        config, game, others = runner.config, self.game, range(1, len(self.game.agents))
        (self.policy,), self._rivals = config.policies, str(self.rng.choice(config.rivals))
        playing = [game.make_bot(self._rivals, others)] if others else []
        # An untrained student would fill the pool with games in which nothing is ever built.
        self._tested = (
            ray_compat.weights_version(runner) and self.rng.random() < config.student_share
        )
        if self._tested:
            playing.append(NetworkBot(game, [0], runner.module[self.policy], temperature=0))
        self._lineups = [Lineup([bot]) for bot in (game.make_bot(config.teacher, [0]), *playing)]
        self._memories = [lineup.allocate(worlds.count) for lineup in self._lineups]

    def reset(self, rows: Array) -> None:
        for lineup, memory in zip(self._lineups, self._memories, strict=True):
            seeds = self.rng.integers(2**63, size=len(rows), dtype=np.uint64)
            lineup.reset(memory, self.worlds.state, rows, seeds)

    def act(self, actions: Array) -> list[Decisions]:
        worlds, found = self.worlds, []
        self._lineups[0].act(self._memories[0], worlds.state, actions)
        kept = self.rng.random(worlds.count) < self.runner.config.kept_share
        rows = np.flatnonzero(
            (worlds.status()[:, 0] == ACTING) & (kept | (worlds.lengths < _OPENING))
        )
        if len(rows):
            turns = self.runner.teacher.turns(take_rows(worlds.state, rows), 0, actions[rows, 0])
            found.append(Decisions(self.policy, rows, np.zeros_like(rows), {"turns": turns}))
        for lineup, memory in zip(self._lineups[1:], self._memories[1:], strict=True):
            lineup.act(memory, worlds.state, actions)
        return found

    def events(self, ended: Array) -> EpisodeColumns:
        scores = self.runner.teacher.scores(self.worlds.state, 0)[ended]
        return {("student", f"score_against_{self._rivals}"): scores} if self._tested else {}


class ExampleRecorder(Recorder):
    """For one episode in each world."""

    def __init__(self, actor: Any) -> None:
        super().__init__(actor)
        self._rewards: list[Array] = []
        self._turns: list[tuple[Array, ...]] = []

    def record(self, step: Step) -> None:
        self._rewards.append(step.rewards[:, 0])
        for _, rows, _, columns in step.decisions:
            self._turns.append((*columns["turns"], np.full(len(rows), step.time), rows))

    def take(self) -> dict[str, Examples]:
        planes, legal, actions, times, rows = map(np.concatenate, zip(*self._turns, strict=True))
        returns = discounted(np.array(self._rewards), self.actor.runner.config.gamma)[times, rows]
        return {self.actor.policy: Examples(planes, legal, actions, returns)}


class LessonRunner(ArrayEnvRunner):
    """A batch is one game in each world, with every seat open. Networks play other samples."""

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self.teacher = None if config.in_evaluation else config.build_teacher(reads_replays=False)
        self._scores: dict[str, float] = {}

    def new_sampler(self, worlds: Worlds, count: int | None) -> Sampler:
        return Sampler(actor := network_actor(self, worlds), decision_recorder(actor), count)

    def collect(self, *, explore: bool, **request: Any) -> list[Rollout]:
        if not self.is_batch or self.config.in_evaluation:
            return super().collect(explore=explore, **request)
        game, count = self.game.full, self.num_envs
        sampler = super().new_sampler(Worlds(game, count, self.new_seed()), count)
        ended = sampler.play_out(explore, stats := SampleStats(len(game.agents)))
        stats.agent_steps[1:] = 0  # only the first seat is taught
        results.log_steps(self.metrics, stats, game, [*self.config.policies] * len(game.agents))
        self._scores |= {key[1]: own.mean() for key, own in ended.items() if key[0] == "student"}
        self.metrics.log_dict(self._scores, key=GAME_RESULTS, window=1)
        return [Rollout(sampler.recorder.take(), stats.env_steps, int(stats.agent_steps[0]))]
