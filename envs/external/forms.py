"""An agent's observations, masks and actions as the arrays of a Game."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.jit import Array
from covey.core.options import short_repr

MASK = "action_mask"
MAX_OBSERVED, MAX_CHOICES = 2**22, 2**20  # numbers in one agent's observation, and in its mask
_BOARD_SIDE = 10  # a larger image is halved until it fits


class ActionForm:
    """Each part of the action is a unit."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        sizes: Any
        if isinstance(space, spaces.Discrete):
            sizes, self.start = [space.n], np.array([space.start])
        elif isinstance(space, spaces.MultiDiscrete):
            sizes, self.start = space.nvec.ravel(), space.start.ravel()
        elif isinstance(space, spaces.MultiBinary):
            sizes, self.start = [2] * int(np.prod(space.shape)), np.zeros(1, np.int64)
        else:
            raise ValueError(
                f"search needs discrete actions, and {space} is not Discrete, MultiDiscrete or "
                "MultiBinary; wrap the environment to offer a few fixed actions, or use stock PPO"
            )
        self.units, self.choices = len(sizes), int(max(sizes))
        if self.units * self.choices > MAX_CHOICES:
            raise ValueError(f"{space} has more than {MAX_CHOICES:,} choices; offer fewer")
        self.exists = np.arange(self.choices) < np.array(sizes)[:, None]

    def action(self, units: Sequence[int]) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return units[0] + int(self.space.start)
        if not self.exists[np.arange(self.units), units[: self.units]].all():
            raise ValueError(f"the action {list(units)} is not in {self.space}; obey the masks")
        chosen = units[: self.units] + self.start
        return chosen.astype(self.space.dtype).reshape(self.space.shape or ())

    def units_of(self, action: Any) -> Any:
        """The inverse of `action`. What is no action of this shape stays as it is."""
        with contextlib.suppress(ValueError):  # ragged
            if (given := np.ravel(action)).dtype.kind in "biu" and given.size == self.units:
                return given.astype(np.int64) - self.start
        return action

    def legal(self, mask: Any) -> Array:
        """(units, choices), from one flat mask or one for each unit. No mask allows everything."""
        if mask is None:
            return self.exists
        if self.units == 1 and np.shape(mask) == (self.choices,) and np.count_nonzero(mask):
            return mask  # the usual case, on the path of every simulation
        flat = np.concatenate(mask) if isinstance(mask, tuple) and np.ndim(mask[0]) else mask
        legal, flat = self.exists.copy(), np.ravel(flat)
        if flat.size != np.count_nonzero(legal):
            raise ValueError(
                f"an action mask has {flat.size} entries, but {self.space} has "
                f"{np.count_nonzero(legal)} choices; give one entry for each"
            )
        legal[self.exists] = flat
        legal[:, 0] |= ~legal.any(axis=1)
        return legal


class ObservationForm:
    """An image (height, width, channels) stays one, and anything else is flattened.

    `extras` more numbers go with each observation: as features, or as planes of an image.
    """

    def __init__(self, space: Any, extras: int) -> None:
        self._keys = None
        if isinstance(space, spaces.Dict) and MASK in space.spaces:
            self._keys = [key for key in space.spaces if key != MASK]
            parts = [space[key] for key in self._keys]
            space = parts[0] if len(parts) == 1 else spaces.Tuple(parts)
        if not space.is_np_flattenable or spaces.flatdim(space) > MAX_OBSERVED:
            raise ValueError(
                f"the observations of {space} must have a fixed size of at most {MAX_OBSERVED:,} "
                "numbers; wrap the environment to give such arrays"
            )
        self.space, self.scale = space, 1.0
        self._usual = isinstance(space, spaces.Box) and (space.shape, space.dtype)
        self.network: dict[str, Any] = {}
        self.stored: tuple[int, ...] = (spaces.flatdim(space),)
        self.dtype: Any = space.dtype if isinstance(space, spaces.Box) else np.float32
        if isinstance(space, spaces.Box) and space.dtype == np.uint8:
            self.scale = 1 / max(int(space.high.max()), 1)
        if isinstance(space, spaces.Box) and len(space.shape) == 3:
            self.stored = space.shape
            halvings = max(int(np.ceil(np.log2(max(space.shape[:2]) / _BOARD_SIDE))), 0)
            filters = [[32, 3, 2]] * halvings + [[32, 3, 1]] * (1 if halvings else 3)
            self.network = {"view_channels": space.shape[2] + extras, "usual_filters": filters}
        self.shape = (*self.stored[:-1], self.stored[-1] + extras)

    def split(self, observation: Any, info: Any) -> tuple[Array, Any]:
        """The array to store, and the mask if there is one."""
        if self._keys is None:
            mask = info.get(MASK) if isinstance(info, Mapping) else None
        else:
            parts, mask = tuple(observation[key] for key in self._keys), observation[MASK]
            observation = parts[0] if len(parts) == 1 else parts
        usual = (
            type(observation) is np.ndarray
            and (observation.shape, observation.dtype) == self._usual
        )
        if not (usual or _fits(self.space, observation)):
            raise ValueError(f"{short_repr(observation)} is not in {self.space}")
        if not isinstance(self.space, spaces.Box):
            observation = spaces.flatten(self.space, observation)
        return np.asarray(observation).reshape(self.stored), mask

    def write(self, stored: Array, extras: Array, out: Array) -> None:
        """`stored` is (n, *self.stored), `extras` (n, extras) and `out` (n, *self.shape)."""
        width = self.stored[-1]
        np.multiply(stored, np.float32(self.scale), out=out[..., :width], casting="unsafe")
        out[..., width:] = extras.reshape(len(out), *[1] * (out.ndim - 2), -1)


def _fits(space: Any, value: Any) -> bool:
    """Whether `value` is stored without loss. Unlike in `contains`, a Box has no bounds here."""
    if isinstance(space, spaces.Dict):
        return all(_fits(own, value[key]) for key, own in space.items())
    if isinstance(space, spaces.Tuple):
        return len(value) == len(space) and all(map(_fits, space, value))
    if isinstance(space, spaces.Discrete):
        return bool(0 <= value - int(space.start) < space.n)
    if isinstance(space, spaces.MultiDiscrete):
        choices = np.reshape(value, space.nvec.shape) - space.start
        return bool(((choices >= 0) & (choices < space.nvec)).all())
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return True
    array = np.asarray(value)
    if array.shape != space.shape:
        lengths = [[n for n in shape if n != 1] for shape in (array.shape, space.shape)]
        flat = min(map(len, lengths)) <= 1 and array.size == np.prod(space.shape)
        if lengths[0] != lengths[1] and not flat:
            return False
    if array.dtype == space.dtype or array.dtype.kind not in "biuf":
        return array.dtype.kind in "biuf"
    with np.errstate(invalid="ignore"):
        return np.dtype(space.dtype).kind == "f" or np.array_equal(array.astype(space.dtype), array)
