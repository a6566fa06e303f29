"""Finding out, before anything relies on it, whether an environment can be copied or repeated."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey.core.bots import RandomBot
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.state_ops import leaves, map_leaves
from covey.envs.external.chance import OwnGenerators, set_aside
from covey.envs.external.copies import keeps_own_state, layers
from covey.envs.external.game import ExternalGame, State
from covey.envs.external.stage import Position

_EPISODES, _MOVES, _COPY_EVERY = 3, 24, 5
_REPEATED_EPISODES, _REPEATED_STEPS, _REPEATED_MOVES = 30, 300, 60
_MUZERO = 'or use search(model="learned"), which needs no copies'


def require_copies(game: ExternalGame) -> None:
    if game.copies_checked:
        return
    try:
        with set_aside():  # imagined steps would draw from the user's generators
            (generators := OwnGenerators()).seed(0)
            with generators:
                _require_copies(game)
    except ValueError as error:
        if not game.bound:
            raise
        # A player cannot replay moves that it has not seen.
        raise ValueError(
            f"{str(error).rpartition(';')[0]}; play with search=False, or in "
            "aec_env(maker, replay_moves=True) or parallel_env(maker, replay_moves=True)"
        ) from None
    game.copies_checked = True


def _require_copies(game: ExternalGame) -> None:
    replaying = game.options.replay_moves
    if (difference := next(_differences(game, replaying), None)) is None:
        return
    if not replaying and next(_differences(game, replaying=True), None) is None:
        own = any(map(keeps_own_state, layers(game.stage.understudy)))
        mend = "make get_state hold all of its state" if own else "give it get_state and set_state"
        remedy = f"{mend}, set the option replay_moves=True, {_MUZERO}"
    else:
        remedy = f"keep its state in the environment and draw chance from np_random, {_MUZERO}"
    kind = "replay" if replaying else "copy"
    raise ValueError(f"a {kind} of {game.id} does not continue the game: {difference}; {remedy}")


def require_replays(game: Game[Any], purpose: str) -> None:
    """Refuse an ordinary environment whose episodes depend on more than their seeds and moves."""
    rules = game.full.unwrapped
    in_doubt = isinstance(rules, ExternalGame) and not rules.stage.obeys_seed
    if in_doubt and (difference := next(_changes(rules), None)):
        raise ValueError(
            f"{purpose} plays the same seed more than once, and {rules.id} does not repeat itself: "
            f"{difference}; make reset(seed=...) start all its chance anew"
        )


def _changes(game: Any) -> Iterator[str]:
    """Random episodes, and the same again in a second instance, and backwards in a third."""
    first, episodes = copy.copy(game), list[list[tuple[Array, Array, State]]]()
    bot, rng = RandomBot(first, range(len(game.agents))), np.zeros(1, np.uint64)
    state = first.allocate(1)
    while len(episodes) < _REPEATED_EPISODES and sum(map(len, episodes)) < _REPEATED_STEPS:
        first.reset(state, [0], [len(episodes)])
        episodes.append(steps := list[tuple[Array, Array, State]]())
        while len(steps) < _REPEATED_MOVES and not first.over(state)[0]:
            bot.act(rng, state, actions := first.blank_actions(1))
            steps.append((actions, first.step(state, actions), map_leaves(np.copy, state)))
    for order in (1, -1):
        again, state = copy.copy(game), game.allocate(1)
        for seed, steps in [*enumerate(episodes)][::order]:
            again.reset(state, [0], [seed])
            # A wrapper that normalises observations goes by earlier episodes, and changes no score.
            yield from _follow(again, state, steps, 0, observations=order == 1)


def _differences(game: ExternalGame, replaying: bool) -> Iterator[str]:
    """Play at random, and then play on from copies, once the original has long moved on."""
    game = copy.copy(game)  # with environments of its own
    game.stage.replays, drawn = replaying, 0
    for seed in range(_EPISODES):
        state, rng = game.allocate(1), np.array([seed], np.uint64)
        game.reset(state, [0], [seed])
        bot = RandomBot(game, range(len(game.agents)))
        steps: list[tuple[Array, Array, State]] = []
        starts: dict[int, State] = {}
        while len(steps) < _MOVES and not game.over(state)[0]:
            if len(steps) % _COPY_EVERY == 1 or not steps:
                try:
                    starts[len(steps)] = _copy_of(game, state)
                except Exception as error:
                    yield f"copying it raised {error!r}"
            bot.act(rng, state, actions := game.blank_actions(1))
            generators = state.positions[0].episode.generators
            luck = isinstance(generators, OwnGenerators) and generators.mark()
            steps.append((actions, game.step(state, actions), map_leaves(np.copy, state)))
            # A copy does not hold these generators. One draw may be another thread's.
            if (drawn := drawn + bool(luck and luck != generators.mark())) > 1:
                yield "it draws from a global random generator"
        for first, start in starts.items():
            for _ in range(2):  # the first go must leave the copy as it was
                yield from _follow(
                    game, map_leaves(np.copy, start), steps[first:][: 2 * _COPY_EVERY], first
                )


def _copy_of(game: ExternalGame, state: State) -> State:
    """Unlike a redraw, it keeps the chance that is to come."""
    state, real, stage = map_leaves(np.copy, state), state.positions[0], game.stage
    position = state.positions[0] = Position(real.seed, real.moves[: real.count], real.count, True)
    if not stage.replays:
        position.saved = stage.copier.save(stage.episode_at(real).env)
    return state


def _follow(
    game: ExternalGame, state: State, steps: list[Any], first: int, observations: bool = True
) -> Iterator[str]:
    for number, (actions, rewards, then) in enumerate(steps, first + 1):
        try:
            pairs = {"rewards": [(game.step(state, actions), rewards)]}
        except Exception as error:
            yield f"move {number} raised {error!r}"
            return
        for name, part in (("turns or ends", 0), ("masks", 2), ("observations", 3))[
            : 2 + observations
        ]:
            pairs[name] = list(zip(leaves(state[part]), leaves(then[part]), strict=True))
        for name, arrays in pairs.items():
            if not all(np.array_equal(*pair, equal_nan=True) for pair in arrays):
                yield f"the {name} differ at move {number}"
                return
