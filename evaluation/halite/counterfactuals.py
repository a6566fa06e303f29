"""A player shown a Halite replay turn by turn: which losses would its orders have changed?"""

import contextlib
from typing import Any

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.envs.halite import Replay
from covey.envs.halite.state import IDS_A_STEP, NO_FAULT, id_number
from covey.evaluation.halite.ship_losses import FORFEIT, Loss, losses_in
from covey.evaluation.matches import Forfeit
from covey.evaluation.participants import is_code, running
from covey.evaluation.submissions.process import Limits
from covey.evaluation.timing import Timing, without_compiling
from covey.policies.spec import PlayerSpec


def second_guess(replay: Replay, entry: PlayerSpec, seat: int, limits: Limits) -> dict[str, Any]:
    """Each turn starts from the record, and the other seats keep their recorded orders."""
    game, first = replay.game, np.zeros(1, np.int64)
    found: dict[str, list[Any]] = {"avoided": [], "added": [], "kept": []}
    turns, forfeit = 0, None
    with contextlib.ExitStack() as stack:
        timing, submission = Timing(), None
        if is_code(entry):
            submission, bot = stack.enter_context(running(entry, game, seat, limits, seat))
        lineup = Lineup([bot] if submission else entry.bots(game, seat))
        memories, clock = lineup.allocate(1), stack.enter_context(without_compiling())
        lineup.reset(memories, take_rows(replay.states, first), first, np.zeros(1, np.uint64))
        for row in np.flatnonzero(replay.states.status[:-1, seat] == ACTING).tolist():
            state, actions = take_rows(replay.states, first + row), replay.actions[row : row + 1]
            state.players["fault"][0, seat] = NO_FAULT  # the recorded player's, not this one's
            own, began = actions.astype(np.int64), clock()
            own[0, seat] = 0
            try:
                lineup.act(memories, state, own)
            except Forfeit as error:
                forfeit = f"at step {row}, {error}"
                break
            timing.add(clock() - began)
            turns += 1
            before = _lost(replay, take_rows(replay.states, first + row), actions, seat)
            after = _lost(replay, state, own, seat)
            for key, loss in (after | before).items():
                kind = "added" if key not in before else "kept" if key in after else "avoided"
                found[kind].append(loss._asdict())
    return {
        "player": entry.name,
        "seat": seat,
        "turns": turns,
        **found,
        "forfeit": forfeit,
        "seconds_per_move": (submission.timing if submission else timing).summary(),
    }


def _lost(replay: Replay, state: Any, actions: Array, seat: int) -> dict[Any, Loss]:
    """By what identifies a unit whatever the orders: ids given in this step depend on them."""
    (events,) = replay.game.step_with_events(take_rows(state, np.zeros(1, np.int64)), actions)
    return {
        (loss.id if id_number(loss.id) // IDS_A_STEP <= loss.step else loss.cell): loss
        for loss in losses_in(replay.game.rules, state, 0, events)
        if loss.player == seat and loss.cause != FORFEIT
    }
