"""Whether the game is to blame for a network's NaN.

These are asked only once an output is not finite, since a network may cope with such inputs.
"""

from typing import Any

import numpy as np
import tree


def refuse_bad_inputs(observations: Any, rewards: Any = (), global_states: Any = ()) -> None:
    """Each is a nest of arrays or tensors."""
    for name, values in (("an observation", observations), ("the global state", global_states)):
        if not is_finite(values):
            raise ValueError(
                f"{name} holds NaN or infinity, which the network cannot read; make the "
                "environment or a wrapper give finite numbers"
            ) from None
    if not is_finite(rewards):
        raise ValueError(
            "a reward is NaN, or too large for a 32-bit float; scale the rewards down"
        ) from None


def is_finite(values: Any) -> bool:
    """As the 32-bit floats that networks take."""
    arrays = (np.asarray(own.cpu() if hasattr(own, "cpu") else own) for own in tree.flatten(values))
    with np.errstate(over="ignore"):
        return all(
            np.isfinite(own.astype(np.float32)).all() for own in arrays if own.dtype.kind == "f"
        )
