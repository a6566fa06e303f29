"""flatland-rl's pickles, read and written without flatland-rl and without running their code."""

import io
import pickle
import pickletools
from typing import Any, NamedTuple

from covey.core.options import short_repr

MAX_OPERATIONS = 3_000_000
MAX_TUPLE_DEPTH = 20
MAX_TUPLE_ITEMS = 1_000_000  # counting those of the tuples inside

_NUMPY = {"multiarray": ("scalar", "_reconstruct"), "numeric": ("_frombuffer",)}
_KNOWN = {
    "_codecs": ("encode",),
    "__builtin__": ("set", "frozenset"),
    "builtins": ("set", "frozenset"),
    "collections": ("OrderedDict",),
    "fractions": ("Fraction",),
    "numpy": ("dtype", "ndarray", "frombuffer"),
    **{f"numpy.{core}.{m}": names for core in ("core", "_core") for m, names in _NUMPY.items()},
    "flatland.core.grid.grid4": ("Grid4TransitionsEnum",),
    "flatland.envs.agent_utils": ("Agent", "RailAgentStatus"),
    "flatland.envs.grid.rail_env_grid": ("RailEnvTransitionsEnum",),
    "flatland.envs.malfunction_generators": ("MalfunctionProcessData", "MalfunctionParameters"),
    "flatland.envs.rail_env": ("RailEnvActions",),
    "flatland.envs.rail_env_action": ("RailEnvActions",),
    "flatland.envs.rail_trainrun_data_structures": ("Waypoint",),
    "flatland.envs.stations_links": (
        *("Fibre", "Gate", "Link", "Pin"),
        *("Station", "StationsLinks", "StoppingPoint"),
    ),
    "flatland.envs.step_utils.action_saver": ("ActionSaver",),
    "flatland.envs.step_utils.malfunction_handler": ("MalfunctionHandler",),
    "flatland.envs.step_utils.speed_counter": ("SpeedCounter",),
    "flatland.envs.step_utils.state_machine": ("TrainStateMachine",),
    "flatland.envs.step_utils.states": ("TrainState", "StateTransitionSignals"),
    "flatland.utils.ordered_set": ("OrderedSet",),
}


class Inert:
    """Stands in for an object that a pickle names, and only keeps what it was given."""

    kind: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "Inert":
        inert = super().__new__(cls)
        inert.arguments = arguments
        return inert

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Ordered dicts hold only drawing aids."""


class _Refused(ValueError):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        if name not in _KNOWN.get(module, ()):
            raise _Refused(
                f"the pickle names {short_repr(f'{module}.{name}')}, which is no part of a "
                "Flatland level, so it was not loaded; save the level with RailEnvPersister.save"
            )
        # A class of its own each time, since a pickle can set attributes on what it names.
        return type(name, (Inert,), {"kind": name})


def loads(data: bytes) -> Any:
    """The pickle's containers and numbers, with an `Inert` for everything else."""
    try:
        _check_bounds(data)
        return _Unpickler(io.BytesIO(data)).load()
    except _Refused as refusal:
        raise ValueError(str(refusal)) from None
    except Exception:  # a damaged pickle can raise nearly anything
        raise ValueError("the pickle is cut off or damaged; copy or save it again") from None


def _check_bounds(data: bytes) -> None:
    """Refuse what would exhaust the unpickler itself, which hashes tuples recursively.

    Follows the pickle's stack, with a (depth, items) pair for each value.
    """
    flat = (0, 1)
    stack: list[tuple[int, int]] = []
    marks: list[int] = []
    memo: dict[Any, tuple[int, int]] = {}
    for count, (operation, argument, _) in enumerate(pickletools.genops(data)):
        name = operation.name
        if count > MAX_OPERATIONS:
            raise _Refused(f"the pickle has more than the limit of {MAX_OPERATIONS:,} operations")
        if name == "MARK":
            marks.append(len(stack))
        elif name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name.endswith("PUT") and argument <= count:  # type: ignore[operator]
            memo[argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name.endswith("PUT") or name.startswith(("EXT", "POP", "DUP")):
            raise _Refused(f"the pickle uses {name} as no level does; save the level again")
        else:
            before = operation.stack_before
            if pickletools.markobject in before:
                start = marks.pop() - before.index(pickletools.markobject)
            else:
                start = len(stack) - len(before)
            taken, made = stack[start:], flat
            del stack[start:]
            if name.startswith("TUPLE") and taken:
                made = 1 + max(depth for depth, _ in taken), sum(items for _, items in taken)
            elif name.startswith(("APPEND", "SETITEM", "ADDITEMS", "BUILD", "READONLY")):
                made = taken[0]
            if made[0] > MAX_TUPLE_DEPTH or made[1] > MAX_TUPLE_ITEMS:
                raise _Refused("the pickle is nested too deeply to be a level")
            stack += [made] * len(operation.stack_after)


class Call(NamedTuple):
    """In a pickle to be written: the result of calling `module.name(*arguments)`."""

    module: str
    name: str
    arguments: tuple[Any, ...] = ()


def dumps(value: Any) -> bytes:
    """The standard pickler cannot name a class that it is unable to import."""
    return pickle.PROTO + b"\x03" + _operations(value) + pickle.STOP


def _operations(value: Any) -> bytes:
    if isinstance(value, Call):
        name = pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode()
        return name + _operations(value.arguments) + pickle.REDUCE
    if isinstance(value, dict):
        parts, close = [part for item in value.items() for part in item], pickle.DICT
    elif isinstance(value, list | tuple):
        parts, close = list(value), pickle.LIST if isinstance(value, list) else pickle.TUPLE
    else:
        return pickletools.optimize(pickle.dumps(value, 3))[2:-1]
    return pickle.MARK + b"".join(map(_operations, parts)) + close
