"""How a Halite game ended, and why a score may differ from the bank."""

from typing import NamedTuple

import numpy as np

from covey.envs.halite import Replay
from covey.envs.halite.state import NO_FAULT
from covey.evaluation.report.tables import shown
from covey.evaluation.report.words import listed, sentences

ELIMINATION = (
    "A player with no ship and no way to build one is eliminated. It scores below 0 whatever its "
    "bank, and the earlier the lower."
)


class Exit(NamedTuple):
    row: int  # of the replay's states
    step: int
    forfeit: bool


def exits(replay: Replay) -> dict[int, Exit]:
    """By seat, for those that went out, in that order. Only they score below 0."""
    players, steps = replay.states.players, replay.states.counts["step"]
    out = players["score"] < 0
    rows = sorted((int(out[:, seat].argmax()), int(seat)) for seat in np.flatnonzero(out[-1]))
    return {
        seat: Exit(row, int(steps[row]), bool(players["fault"][row, seat] != NO_FAULT))
        for row, seat in rows
    }


def ending(replay: Replay) -> str:
    states, names, out = replay.states, replay.names, exits(replay)
    step, scores = int(states.counts["step"][-1]), states.players["score"][-1].tolist()
    left = [name for seat, name in enumerate(names) if seat not in out]
    if not replay.game.over(states)[-1]:
        end = ""
    elif not left:
        end = f"The game ended at step {step}, with no player left."
    elif len(left) == 1 and out:
        end = (
            f"The game ended at step {step}, when only {left[0]} was left. It scores its bank of "
            "the step before."
        )
    else:
        end = f"The game ran to its last step, {step}."
    removed = [f"{names[seat]} at step {own.step}" for seat, own in out.items() if own.forfeit]
    eliminated = [
        f"{names[seat]} at step {own.step} ({shown(scores[seat])})"
        for seat, own in out.items()
        if not own.forfeit
    ]
    if eliminated:
        end = sentences(end, f"Eliminated: {listed(eliminated)}.", ELIMINATION)
    return sentences(end, f"Removed for a forfeit: {listed(removed)}." if removed else "")
