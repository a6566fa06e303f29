"""Flatland-v0 as a Game."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, IdleBot, RandomBot
from covey.core.checks import within
from covey.core.game import ABSENT, TERMINATED, Game, Group, is_live
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland import batch, effects, routes
from covey.envs.flatland.level import Level, empty_level
from covey.envs.flatland.levels.supply import Generated, Given
from covey.envs.flatland.observations import paths as observations
from covey.envs.flatland.observations import traffic, tree
from covey.envs.flatland.options import VIEW_SETTINGS, FlatlandOptions
from covey.envs.flatland.planner.player import PlannerBot
from covey.envs.flatland.players import ShortestPath, Translated
from covey.envs.flatland.rail import ACTIONS, DO_NOTHING
from covey.envs.flatland.robust.bots import Guarded
from covey.envs.flatland.robust.game import RobustFlatland, is_guarded
from covey.envs.flatland.robust.options import BookedOptions, GuardOptions
from covey.envs.flatland.robust.steering import SteeredFlatland
from covey.envs.flatland.state import DONE, MOVING, TRAIN, VISIT, State, find_state, with_fields
from covey.envs.flatland.timetable import MAX_STEPS
from covey.envs.unused import validate_used

TRAINS = "trains"
MAX_OBSERVED = 2**29  # numbers in the observations of all trains of one world
_NO_OVERRIDES = np.zeros((0, 0), np.int8)
_PLAYERS: dict[str, Any] = {
    "random": RandomBot,
    "idle": IdleBot,
    "shortest_path": ShortestPath,
    "planner": PlannerBot,
}


class Flatland(Game[State]):
    """Every action is allowed: one that the track makes impossible stops the train."""

    options: FlatlandOptions
    score_name = "normalized reward"
    score_range = (0.0, 1.0)  # no official reward is positive, and each return is capped
    allows_illegal = True
    training_options = ("reward", "record")
    view_options: ClassVar[tuple[str, ...]] = ("observation", *VIEW_SETTINGS, "actions", "ask")

    def __init__(self, options: FlatlandOptions) -> None:
        self.supply = Generated(options) if options.level is None else Given(options)
        by_routes = options.actions == "routes"
        self.mode = (
            batch.BY_ROUTES * by_routes
            + batch.CHOICES_ONLY * (options.ask == "choices")
            + batch.ARRIVAL * (options.reward != "official")
            + batch.DENSE * (options.reward == "dense")
        )
        self.default_action = routes.HALT if by_routes else DO_NOTHING
        self.simultaneous = options.ask == "always"
        everyone = tuple(range(self.supply.trains))
        choices = routes.ROUTE_CHOICES if by_routes else ACTIONS
        super().__init__(
            "Flatland-v0",
            self.supply.options,
            [f"train_{number}" for number in everyone],
            [Group(TRAINS, everyone, self._observation_space(options), choices)],
            {TRAINS: everyone},
        )
        features = observations.CRITIC_FEATURES * len(everyone) + 1
        self.state_space = spaces.Box(-1, 1, (features,), np.float32)
        self.players = dict.fromkeys(_PLAYERS, (TRAINS,))
        if (options.actions, options.ask) != ("rail", "always"):
            del self.players["planner"]  # it steers every train in every step

    def _observation_space(self, options: FlatlandOptions) -> spaces.Box:
        trees = (tree.FEATURES * (4 ** (options.tree_depth + 1) - 1) // 3,)
        low, high, shape = {
            "tree": (-1, 1, trees),
            "raw_tree": (-np.inf, np.inf, trees),
            "path": (-1, 1, (observations.PATH_FEATURES,)),
            "traffic": (-1, 1, (traffic.TRAFFIC_FEATURES,)),
            "global": (-1, MAX_STEPS + 1, (*self.supply.shape, observations.CHANNELS)),
            "none": (-1, 1, (1,)),
        }[options.observation]
        if np.prod(shape) * self.supply.trains > MAX_OBSERVED:
            raise ValueError(
                f"observation={options.observation!r} would take over 2 GB a step on this level; "
                "use 'tree' or 'path'"
            )
        return spaces.Box(low, high, shape, np.float32)

    def for_evaluation(self) -> "Flatland":
        """Levels that say which malfunctions happen are scored with those."""
        given = self.options.given()
        if "malfunctions" in given or not isinstance(self.supply, Given):
            return self
        if not all(level.malfunctions.fixed for level in self.supply.levels):
            return self
        game = copy.copy(self)  # which keeps all that a subclass has added
        game.supply = copy.copy(self.supply)
        game.options = game.supply.options = self.options.model_copy(
            update={"malfunctions": "file"}
        )
        return game

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        return _PLAYERS[name](self, agents)

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        theirs = bots[0].game
        return [theirs.lend(bots, self)] if is_guarded(theirs) else self.translated(bots)

    def translated(self, bots: Sequence[Bot]) -> list[Bot]:
        """`bots` of a game with any `actions` and `ask`, as bots of one with this game's."""
        theirs = bots[0].game.options
        if (theirs.actions, theirs.ask) == (self.options.actions, self.options.ask):
            return list(bots)
        self.require_plain_actions(f"a player of actions={theirs.actions}, ask={theirs.ask}")
        return [Translated(self, bot) for bot in bots]

    def split_player_settings(
        self, settings: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Callable[[list[Bot]], list[Bot]]]:
        """Any player may ask for a guard."""
        own = dict(settings)
        asked = {name: own.pop(name) for name in GuardOptions.model_fields if name in own}
        if not asked:
            return own, list
        if "guard" not in asked:
            raise ValueError(f"the setting {next(iter(asked))!r} is a guard's; add guard=booked")
        robust = RobustFlatland(self, validate_used(GuardOptions, asked, "guard option"))

        def behind_guard(bots: list[Bot]) -> list[Bot]:
            # A wrapper's stand-in for a bot has that bot's attributes.
            if any(hasattr(bot, "robust") for bot in bots):
                raise ValueError("the player carries its own guard; leave out 'guard'")
            return [Guarded(self, robust, bots, plain=True)]

        return own, behind_guard

    def require_plain_actions(self, who: str) -> None:
        if (self.options.actions, self.options.ask) != ("rail", "always"):
            raise ValueError(f"{who} needs 'actions' and 'ask' at their defaults; leave both out")

    def allocate(self, worlds: int) -> State:
        count, logged = len(self.agents), self.supply.horizon if self.options.record else 0
        return State(
            time=np.zeros(worlds, np.int64),
            levels=np.full(worlds, empty_level(), object),
            trains=np.zeros((worlds, count), TRAIN),
            visits=np.zeros((worlds, self.supply.stops), VISIT),
            status=np.full((worlds, count), ABSENT, np.int8),
            log=np.zeros((worlds, logged, count), np.int8),
            luck=effects.allocate(worlds, self.supply.sources) if self.supply.sources else (),
        )

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        levels = [self.supply.draw(np.random.default_rng(seed)) for seed in seeds.tolist()]
        state.levels[rows], state.time[rows], state.log[rows] = levels, 0, DO_NOTHING
        batch.reset(addresses(state.levels[rows]), rows, *state[2:5])
        for row in rows if state.luck else ():
            effects.begin(state.luck, row, state.levels[row])

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        self.require_trains(state)
        overrides = _NO_OVERRIDES
        if state.guard and self.mode & (batch.BY_ROUTES | batch.CHOICES_ONLY):
            overrides = state.guard.overrides()  # which `actions` of these forms cannot express
        levels = addresses(state.levels)
        if state.luck:
            effects.strike(levels, ~self.over(state), state.time, state.trains, tuple(state.luck))
        batch.step(levels, self.mode, state.time, *state[2:6], actions, overrides, rewards)

    def require_trains(self, state: State) -> None:
        if state.trains.shape[1] != len(self.agents):
            raise ValueError("the state has another number of trains; use the same options")

    def rail_actions(self, state: Any, actions: Array) -> Array:
        """The five-way actions (W, A) that `step` would make of this game's `actions` (W, A)."""
        state = find_state(state)
        chosen = np.ascontiguousarray(actions, np.int64).reshape(state.trains.shape)
        return batch.translate(
            addresses(state.levels), self.mode, state.trains, state.status, chosen
        )

    def as_asked(self, state: Any) -> Any:
        """A State of any `ask` setting, with the trains acting that this game would ask."""
        own = find_state(state)
        status = own.status.copy()
        batch.ask_again(addresses(own.levels), self.mode, own.time, own.trains, status)
        return with_fields(state, status=status)

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        options = self.options
        if options.observation == "none":
            out[:] = 0
            return
        levels, subjects = addresses(state.levels), (state.trains, worlds, agents)
        if options.observation in ("path", "traffic"):
            observations.observe_paths(levels, state.time, *subjects, options.prediction_depth, out)
            if options.observation == "traffic":
                traffic.observe_traffic(levels, state.time, *subjects, out)
        elif options.observation == "global":
            self._require_fit(state.levels[worlds])
            observations.observe_grids(levels, *subjects, out)
        else:
            predicted = options.prediction_depth + 1 if options.tree_conflicts else 0
            radius = options.observation_radius if options.observation == "tree" else -1
            tree.observe_trees(levels, *subjects, options.tree_depth, predicted, radius, out)

    def _require_fit(self, levels: Array) -> None:
        if any(np.greater(level.rail.grid.shape, self.supply.shape).any() for level in set(levels)):
            raise ValueError("the state's map is larger than this game's; use the same options")

    def _redraw(self, state: State, team: str, seeds: Array) -> None:
        # Malfunctions have no memory, and the rules never look at those that are past.
        for row, seed in enumerate(seeds.tolist()):
            state.levels[row] = state.levels[row].with_new_malfunctions(np.random.default_rng(seed))
            if state.luck:
                caused = state.luck.caused[row].copy()
                effects.begin(state.luck, row, state.levels[row])
                state.luck.caused[row] = caused

    def global_state(self, state: State) -> Array:
        levels = addresses(state.levels)
        return observations.critic_view(levels, state.time, state.trains, *self.supply.shape)

    def render(self, state: State, world: int) -> Array:
        from covey.envs.flatland.render import render

        return render(state, world, self.supply.shape)

    def infos(self, state: State) -> dict[str, Array]:
        required, speed, arrival = batch.describe(addresses(state.levels), state.time, state.trains)
        return {
            "action_required": required,
            "state": state.trains["state"].copy(),
            "speed": speed,
            "malfunction": state.trains["broken"].copy(),
            "predicted_arrival": arrival,
        }

    def metrics(self, state: State) -> dict[str, Array]:
        count = np.maximum((state.status != ABSENT).sum(axis=1), 1)
        horizon = np.array([level.horizon for level in state.levels], np.int64)
        capped = np.maximum(state.trains["score"], -horizon[:, None])
        return {
            "arrived": (state.trains["state"] == DONE).sum(axis=1) / count,
            "normalized_reward": 1 + capped.sum(axis=1) / (horizon * count),
            "cancelled": ((state.trains["state"] < MOVING) & (state.status != ABSENT)).sum(axis=1),
            "deadlocks": batch.find_deadlocks(addresses(state.levels), state.trains).sum(axis=1),
            "malfunctions": state.trains["malfunctions"].sum(axis=1),
        }

    def scores(self, state: State, returns: Array) -> Array:
        return np.repeat(self.metrics(state)["normalized_reward"][:, None], len(self.agents), 1)

    def shared_level_from(self, data: Any) -> Level:
        unused = isinstance(data, dict) and data.get("trains") == []
        return empty_level() if unused else Level.from_data(data)

    def _valid(self, state: State) -> bool:
        return all(self._valid_world(*world) for world in zip(*state[:6], strict=True))

    def _valid_world(
        self, time: int, level: Level, trains: Array, visits: Array, status: Array, log: Array
    ) -> bool:
        timetable, count = level.timetable, level.trains
        if (
            count > len(trains)
            or len(timetable.stops) > len(visits)
            or 0 < len(log) < level.horizon
        ):
            return False
        trains, running = trains[:count], bool(is_live(status).any())
        return (
            0 <= time <= level.horizon - running
            and within(status[:count], ABSENT + 1, TERMINATED + 1)
            and not status[count:].any()
            and within(log, 0, ACTIONS)
            and within(trains["state"], 0, DONE + 1)
            and within(trains["place"], 0, len(level.rail.places))
            and within(trains["broken"], 0, MAX_STEPS + 2)
            and within(trains["progress"], 0, timetable.unit)
            and within(trains["speed"], 0, timetable.unit + 1)
            and bool(np.isfinite(trains["score"]).all())
        )


def rules_of(options: FlatlandOptions, **changes: Any) -> Flatland:
    """The plain game inside one that has more `options`."""
    given = options.given()
    own = {name: given[name] for name in given if name in FlatlandOptions.model_fields}
    return Flatland(FlatlandOptions.model_validate(own | changes))


def build_robust(options: BookedOptions) -> RobustFlatland:
    if plain := options.of_the_booking():
        return SteeredFlatland(rules_of(options, **plain), options)
    return RobustFlatland(rules_of(options), options)
