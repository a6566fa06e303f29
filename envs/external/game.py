"""An ordinary environment as a Game. Its rules run in Python, one world after another."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pydantic import ConfigDict, Field

from covey.core.checks import within
from covey.core.game import ABSENT, ACTING, TERMINATED, TRUNCATED, WAITING, Game, Group
from covey.core.jit import Array
from covey.core.options import Options, brief
from covey.envs.external import sources
from covey.envs.external.apis import Frame, api_of
from covey.envs.external.forms import ActionForm, ObservationForm
from covey.envs.external.stage import Position, Stage

_PICTURE_SIDE = 320
_NOWHERE = Position(0, [], 0)


class ExternalOptions(Options):
    """All other options go to the environment."""

    model_config = ConfigDict(extra="allow")

    replay_moves: bool = Field(
        False, description="reach a position by replaying its moves, and not by a copy"
    )

    def given(self) -> dict[str, Any]:
        return super().given() | (self.model_extra or {})


class State(NamedTuple):
    status: Array  # (W, A)
    positions: Array  # (W,) of Position
    legal: Array  # (W, A, U, K)
    views: tuple[Array, ...]  # for each group, (W, its agents, ...) as the environment gave them
    illegal: Array  # (W, A) actions so far that were replaced by the first legal one


class ExternalGame(Game[State]):
    """Each agent is a team. Agents with equal spaces are a group, and see which of it they are.

    With `env`, the game takes its shapes from that instance, and makes no other until it must.
    """

    masked = True
    options: ExternalOptions

    def __init__(self, source: Any, options: ExternalOptions, env: Any = None) -> None:
        create = functools.partial(sources.create, source, options.model_extra or {})
        sample = create() if env is None else env
        api = api_of(sample)
        #: The agents' names in the environment, which need not be strings.
        self.names = api.agents(sample)
        pairs = [api.spaces(sample, name) for name in self.names]
        firsts = [pairs.index(pair) for pair in pairs]
        groups: list[Group] = []
        self._forms: list[tuple[ObservationForm, ActionForm]] = []
        self._place = np.zeros(len(pairs), np.int64)  # within the group
        for first in dict.fromkeys(firsts):
            members = tuple(agent for agent, like in enumerate(firsts) if like == first)
            self._place[list(members)] = range(len(members))
            extras = api.takes_turns + (len(members) - 1).bit_length()
            seen, acts = ObservationForm(pairs[first][0], extras), ActionForm(pairs[first][1])
            space = spaces.Box(-np.inf, np.inf, seen.shape, np.float32)
            name = "players" if len(members) == len(pairs) else f"like_{self.names[first]}"
            shapes = space, acts.choices, acts.units, seen.network
            groups.append(Group(name, members, *shapes, in_turns=api.takes_turns))
            self._forms.append((seen, acts))
        agents = list(map(str, self.names))
        teams = {agent: (number,) for number, agent in enumerate(agents)}
        super().__init__(sources.name_of(source), options, agents, groups, teams)
        self._index = {
            name: (agent, int(self.group_of[agent]), int(self._place[agent]))
            for agent, name in enumerate(self.names)
        }
        forms = {name: self._forms[group][1] for name, (_, group, _) in self._index.items()}
        self.stage = Stage(create, api, forms, options.replay_moves)
        self.stage.spares += [sample] if env is None else []
        size = sum(len(g.agents) * g.observation_space.low.size for g in groups)
        self.state_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.source, self._draws = source, "rgb_array" in sample.metadata.get("render_modes", ())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has environments of its own."""
        return ExternalGame, (self.source, self.options)

    @property
    def fingerprint(self) -> str:
        """By shapes alone, since an environment goes by many names and wrappers."""
        return "a game of " + " and ".join(
            f"{len(g.agents)} seeing {g.observation_space.shape} with {g.units}x{g.choices} actions"
            for g in self.groups
        )

    def action_of(self, agent: int, units: list[int]) -> Any:
        """As the environment takes it."""
        return self._forms[self.group_of[agent]][1].action(units)

    def allocate(self, worlds: int) -> State:
        legal = np.zeros((worlds, len(self.agents), self.units, self.choices), np.bool_)
        legal[..., 0] = True
        views = tuple(
            np.zeros((worlds, len(group.agents), *seen.stored), seen.dtype)
            for group, (seen, _) in zip(self.groups, self._forms, strict=True)
        )
        status = np.full((worlds, len(self.agents)), ABSENT, np.int8)
        return State(
            status,
            np.full(worlds, _NOWHERE, object),
            legal,
            views,
            np.zeros(status.shape, np.int32),
        )

    def enter(self, state: State, row: int, position: Position, frame: Frame) -> None:
        """Make `row` show `frame`."""
        state.positions[row], status = position, state.status[row]
        for name, (agent, group, place) in self._index.items():
            if name not in frame.status:
                status[agent] = TERMINATED if status[agent] in (ACTING, WAITING) else status[agent]
                continue
            status[agent] = now = frame.status[name]
            if name in frame.observations:
                seen, acts = self._forms[group]
                view, mask = seen.split(frame.observations[name], frame.infos.get(name))
                state.views[group][row, place] = view
                if now == ACTING:
                    state.legal[row, agent, : acts.units, : acts.choices] = acts.legal(mask)

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            self.stage.release(state.positions[row])
            state.status[row], state.legal[row] = ABSENT, np.arange(self.choices) == 0
            for array in (*state.views, state.illegal):
                array[row] = 0
            self.enter(state, row, *self.stage.start(seed))

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        wrong = ~np.take_along_axis(state.legal, actions[..., None], axis=3)[..., 0]
        if (wrong := wrong & (state.status == ACTING)[..., None]).any():
            actions = np.where(wrong, state.legal.argmax(axis=3), actions)
            state.illegal[...] += wrong.any(axis=2)
        pairs = zip(state.status.tolist(), actions.tolist(), strict=True)
        for row, (status, units) in enumerate(pairs):
            if move := {agent: units[agent] for agent, now in enumerate(status) if now == ACTING}:
                position, frame = self.stage.advance(state.positions[row], move)
                self.enter(state, row, position, frame)
                for name, reward in frame.rewards.items():
                    rewards[row, self._index[name][0]] = reward

    def _legal(self, state: State, out: Array) -> None:
        out[...] = state.legal

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        group, places = self.group_of[agents[0]], self._place[agents]
        digits = (len(self.groups[group].agents) - 1).bit_length()
        extras = places[:, None] >> np.arange(digits) & 1
        if self.stage.api.takes_turns:
            extras = np.column_stack([state.status[worlds, agents] == ACTING, extras])
        self._forms[group][0].write(state.views[group][worlds, places], extras, out)

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        """Only chance is redrawn: an environment does not say what else it hides."""
        for row, seed in enumerate(seeds.tolist()):
            state.positions[row] = state.positions[row].redrawn(seed)

    def infos(self, state: State) -> dict[str, Array]:
        return {"illegal_moves": state.illegal}

    def global_state(self, state: State) -> Array:
        worlds = np.arange(len(state.status))
        seen = (self.observe(state, worlds, worlds * 0 + a) for a in range(len(self.agents)))
        return np.concatenate([views.reshape(len(worlds), -1) for views in seen], axis=1)

    @functools.cached_property
    def _painter(self) -> Any:
        if not self._draws or not callable(sources.resolve(self.source)):
            return None
        options = (self.options.model_extra or {}) | {"render_mode": "rgb_array"}
        try:
            env = sources.create(self.source, options)
        except ValueError:  # its maker does not pass the option on
            return None
        return env if getattr(env, "render_mode", None) == "rgb_array" else None

    def render(self, state: State, world: int) -> Array:
        """The environment's own picture, or else the first agent's observation in grey."""
        from PIL import Image

        if self._painter is not None:
            picture = Image.fromarray(
                self.stage.replay(self._painter, state.positions[world]).render()
            )
            picture.thumbnail((2 * _PICTURE_SIDE, 2 * _PICTURE_SIDE))
            return np.array(picture)
        view = np.atleast_3d(state.views[0][world, 0].astype(float))
        shades = view @ np.arange(1, view.shape[2] + 1)
        shades = (255 * (shades - shades.min()) / (np.ptp(shades) or 1)).astype(np.uint8)
        size = (_PICTURE_SIDE, _PICTURE_SIDE)
        return np.array(
            Image.fromarray(shades).resize(size, Image.Resampling.NEAREST).convert("RGB")
        )

    def shared_level_from(self, data: Any) -> Any:
        def fits(move: Any) -> bool:
            if not isinstance(move, Mapping):
                return isinstance(move, int)
            agents = range(len(self.agents))
            return all(
                a in agents and within(np.array(u), 0, self.choices) for a, u in move.items()
            )

        moves = list(data["moves"])
        if not all(map(fits, moves)):
            raise ValueError(f"the state is damaged: {brief(moves)} are not moves of {self.id}")
        return Position(data["seed"], moves, len(moves), any(isinstance(m, int) for m in moves))

    def _valid(self, state: State) -> bool:
        return within(state.status, ABSENT, TRUNCATED + 1) and bool(state.legal.any(axis=3).all())
