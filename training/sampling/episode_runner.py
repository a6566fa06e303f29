"""RLlib's own runner, with means that do not favour short episodes."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from covey.core import ray_compat
from covey.core.finite import refuse_bad_inputs
from covey.training.sampling.cut_memories import CutMemories
from covey.training.sampling.game_runner import GameEnvRunner


class _Finished(NamedTuple):
    start: int  # in steps of all the environments
    env_index: int
    steps: int
    reports: list[Callable[[], None]]


class EpisodeEnvRunner(ray_compat.EpisodeHooks, GameEnvRunner):
    """Of several environments, those with short episodes finish first.

    So an episode's figures wait until a long one that began with it would be over.
    """

    def __init__(self, config: Any, **kwargs: Any) -> None:
        self._now = self._longest = 0
        self._starts: dict[int, int] = {}  # of the episode under way in each environment
        self._held: list[_Finished] = []
        self._unmeasured: deque[_Finished] = deque()
        self._waits = False
        self._memories = CutMemories()
        super().__init__(config, **kwargs)

    def sample(self, *, num_timesteps: Any = None, num_episodes: Any = None, **more: Any) -> Any:
        cuts = num_timesteps is not None or self.config.batch_mode == "truncate_episodes"
        self._waits = cuts and num_episodes is None and self.num_envs > 1
        request = {"num_timesteps": num_timesteps, "num_episodes": num_episodes, **more}
        try:
            episodes = super().sample(**request)
        except (RuntimeError, ValueError) as error:
            if "nan" in str(error):  # torch's words, for logits that it cannot draw from
                refuse_bad_inputs(ray_compat.latest_observations(self))
            raise
        if self.module is not None and self.module.is_stateful():
            self._memories.mend(episodes)
        return episodes

    def episode_event(self, hook: str, env_index: int) -> None:
        self._now += env_index == 0 and hook in ("on_episode_start", "on_episode_step")
        if hook == "on_episode_start":
            self._starts[env_index] = self._now
        elif hook == "on_episode_end":
            start = self._starts.pop(env_index)
            self._held.append(_Finished(start, env_index, self._now - start, []))
            self._unmeasured.append(self._held[-1])

    def defer(self, report: Callable[[], None]) -> None:
        """From `on_episode_end`: call `report` when the episode enters the means."""
        self._held[-1].reports.append(report)

    def episode_measured(self, report: Callable[[], None]) -> None:
        self._unmeasured.popleft().reports.append(report)
        if not self._unmeasured:
            self._release()

    def get_metrics(self) -> dict[str, Any]:
        if not self._unmeasured:
            self._release()
        reduced = super().get_metrics()
        self._unmeasured.clear()  # not empty if a sample broke off
        return reduced

    def _release(self) -> None:
        held = sorted(self._held, key=lambda own: own[:2])
        settled = len(held)
        if self._waits and held:
            longest = max(self._longest, *(own.steps for own in held))
            last = min([self._now - longest, *(start - 1 for start in self._starts.values())])
            settled = sum(own.start <= last for own in held)
            self._longest = max((own.steps for own in held[:settled]), default=self._longest)
        self._held = held[settled:]
        for own in held[:settled]:
            for report in own.reports:
                report()
