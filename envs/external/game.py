"""An ordinary environment as a Game. Its rules run in Python, one world after another."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pydantic import ConfigDict, Field

from covey.core.checks import within
from covey.core.game import ABSENT, ACTING, TERMINATED, TRUNCATED, WAITING, Game, Group
from covey.core.jit import Array
from covey.core.options import Options, brief
from covey.envs.external import sources
from covey.envs.external.apis import Frame, api_of
from covey.envs.external.copies import keeps_own_state, layers, unchecked
from covey.envs.external.forms import ActionForm, ObservationForm
from covey.envs.external.information import STEPS, Probe, known_to_be_open
from covey.envs.external.stage import Position, Stage, redrawer

_PICTURE_SIDE = 640
ORDINARY = "a game of "
_NOWHERE = Position(0, [], 0)


class ExternalOptions(Options):
    """All other options go to the environment."""

    model_config = ConfigDict(extra="allow")

    replay_moves: bool = Field(
        False, description="reach a position by replaying its moves, and not by a copy"
    )
    perfect_information: bool | None = Field(
        None, description="whether a search may see all of its state; None lets covey try to tell"
    )

    def given(self) -> dict[str, Any]:
        return super().given() | (self.model_extra or {})


class State(NamedTuple):
    status: Array  # (W, A)
    positions: Array  # (W,) of Position
    legal: Array  # (W, A, U, K)
    views: tuple[Array, ...]  # for each group, (W, its agents, ...) as the environment gave them
    illegal: Array  # (W, A) actions so far that the mask did not allow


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
        units = np.array([groups[group].units for group in self.group_of])
        self._has_unit = np.arange(self.units) < units[:, None]
        #: Whether a group's action space has actions that the environment's lacks.
        self.needs_masks = not all(acts.exists.all() for _, acts in self._forms)
        self._index = {
            name: (agent, int(self.group_of[agent]), int(self._place[agent]))
            for agent, name in enumerate(self.names)
        }
        forms = {name: self._forms[group][1] for name, (_, group, _) in self._index.items()}
        self.stage = Stage(create, api, forms, options.replay_moves)
        self.stage.spares += [sample] if env is None else []
        self.simultaneous = not api.takes_turns
        #: Whether it stands for an instance that the user steps, and whether a search borrows that.
        self.bound = env is not None
        self.borrows = self.bound and any(map(keeps_own_state, layers(env)))
        if self.borrows:
            self.stage.understudy = unchecked(env)
        self.copies_checked = self.borrows
        self.origin = sources.origin_of(sample)
        self._redraws, self._known_open = redrawer(sample) is not None, known_to_be_open(sample)
        if self._known_open and api.takes_turns:  # a board game, which is won, drawn or lost
            self.score_range = (-1.0, 1.0)
        word = options.perfect_information
        self._word = sample.metadata.get("perfect_information") if word is None else word
        self.source, self._draws = source, "rgb_array" in sample.metadata.get("render_modes", ())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has environments of its own."""
        return ExternalGame, (self.source, self.options)

    @property
    def fingerprint(self) -> str:
        """By shapes alone, since an environment goes by many names and wrappers."""
        return ORDINARY + " and ".join(
            f"{len(g.agents)} seeing {g.observation_space.shape} with {g.units}x{g.choices} actions"
            for g in self.groups
        )

    def require_searchable(self) -> None:
        if self._doubt:
            raise ValueError(self._refusal(self._doubt))

    def contradicts(self, env: Any, name: Any, observation: Any) -> bool:
        """Whether covey can tell that the running `env` did not give `name` this observation."""
        if self.stage.api.takes_turns:
            return not data_equivalence(env.observe(name), observation, exact=True)
        return not (self._word or self._redraws) and self._probe.contradicts(env, name, observation)

    @functools.cached_property
    def _probe(self) -> Probe:
        def legal(name: Any, frame: Frame) -> Array:
            seen, acts = self._forms[self._index[name][1]]
            mask = seen.split(frame.observations[name], frame.infos.get(name))[1]
            return np.reshape(acts.legal(mask), acts.exists.shape) != 0

        return Probe(self.stage, legal, STEPS // 10 if self._known_open else STEPS)

    @functools.cached_property
    def _doubt(self) -> str | None:
        """Why a search might see more than an agent knows."""
        if self._redraws or self._word or (self._word is None and self._known_open):
            return None
        if self._word is not None:
            return "perfect_information is False"
        try:
            self.stage.spares.append(self.stage.create())
        except ValueError:
            return "it cannot be duplicated to be tried out"
        if not (secret := self._probe.secret()) and not self._probe.lucky:
            # Random play may never get as far as the step that deals the cards.
            self.stage.chance_refusal = self._refusal("it draws on chance late in an episode")
        return secret

    def _refusal(self, cause: str) -> str:
        return (
            f"a search of {self.id} might see what an agent cannot know ({cause}); give it a "
            "method redraw_hidden(agent, rng), or if nothing is hidden pass "
            "perfect_information=True"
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
        # The environment says what becomes of such a move.
        state.illegal[...] += (wrong & self._has_unit).any(axis=2) & (state.status == ACTING)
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
        """The chance to come, and whatever the environment's `redraw_hidden` draws."""
        count, agent = len(self.agents), self.teams.index(team)
        _, group, place = self._index[self.names[agent]]
        for row, seed in enumerate(seeds.tolist()):
            state.positions[row] = position = state.positions[row].redrawn(seed * count + agent)
            if self._redraws and count > 1 and (state.status[row] == ACTING).any():
                seen = state.views[group][row, place].copy()
                self.enter(state, row, position, self.stage.look_again(position))
                if not np.array_equal(seen, state.views[group][row, place], equal_nan=True):
                    raise ValueError(f"redraw_hidden changed what {team} sees; leave that as it is")

    def infos(self, state: State) -> dict[str, Array]:
        return {"illegal_moves": state.illegal}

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
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            return np.array(picture)
        return super().render(state, world)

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
