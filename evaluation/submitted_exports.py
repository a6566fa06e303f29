"""Exports that others submit, which are held to an evaluation's limits as code is.

Their graphs, networks, searches and games can be of any size, so covey's own process never opens
one. Each plays one world at a time, so its time and memory do not depend on other games.
"""

import contextlib
import hashlib
import operator
import os
import pickle
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from covey.core.bots import Bot
from covey.core.files import MEGABYTE
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.state_ops import leaves
from covey.evaluation.export_process import ExportError, ExportProcess
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions.bots import OVERAGE_SECONDS, TURN_SECONDS
from covey.evaluation.submissions.process import Limits
from covey.evaluation.timing import Timing, Usage
from covey.policies.spec import PlayerSpec

_MOST_IDLE = 32
#: Processes between two games, oldest first. Each would take about a second to start again.
_idle: list[tuple["weakref.ref[SubmittedExport]", ExportProcess]] = []


@dataclass(eq=False)
class SubmittedExport:
    """An export's files, as the source of a `PlayerSpec`."""

    files: dict[str, bytes]
    path: Path
    digest: str
    with_search: bool = False
    #: Why it forfeits every game, if it did not load.
    fault: str | None = None

    kind: ClassVar[str] = "trained"

    def identity(self) -> str:
        return self.digest

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return self.with_search and settings.get("search") is not False

    def bots(self, game: Any, settings: Mapping[str, Any]) -> NoReturn:
        raise ValueError("a submitted export plays only in a process of its own; name it directly")

    def start(self, game: Game[Any], limits: Limits) -> ExportProcess:
        """A process that has made `game`, and has yet to load the export."""
        process = ExportProcess(self.files, self.path, limits.memory_mb)
        weakref.finalize(self, process.close)
        process.set_game(game)
        return process

    def take_process(self, game: Game[Any], limits: Limits) -> ExportProcess:
        """One that is ready to play `game`."""
        if self.fault:
            raise Forfeit(self.fault)
        for export, process in _idle:
            if export() is self and process.memory_mb == limits.memory_mb:
                _idle.remove((export, process))
                process.set_game(game)
                return process
        (process := self.start(game, limits)).call("load")
        return process

    def keep_process(self, process: ExportProcess) -> None:
        """For its next game. Together, those that wait hold no more memory than one may."""
        _idle[:] = [pair for pair in (*_idle, (weakref.ref(self), process)) if not pair[1].closed]
        room = process.memory_mb * MEGABYTE
        while len(_idle) > _MOST_IDLE or sum(own.bytes_held for _, own in _idle) > room:
            _idle.pop(0)[1].close()


def load_submitted(
    spec: PlayerSpec, files: dict[str, bytes], game: Game[Any], limits: Limits, named: bool
) -> PlayerSpec:
    """`spec`, whose source is the path that `files` came from, ready to be sent to any machine.

    One that does not suit `game` or its settings is refused, and so is a damaged one that the user
    `named`. Any other that fails to load forfeits its games.
    """
    if not hasattr(os, "fork"):
        raise ValueError(
            f"{spec.name}: this system cannot hold an export to limits; if you trust it, unpack it "
            "and name it directly, with no limits given"
        )
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()
    export, refuses = SubmittedExport(files, Path(spec.source), digest), named
    process = export.start(game, limits)
    try:
        export.digest, refuses = process.call("load"), True
        export.with_search = process.call("check", spec.settings, spec.name)
    except Forfeit as forfeit:
        if refuses and isinstance(forfeit, ExportError):
            raise ValueError(str(forfeit)) from None
        export.fault = f"failed to load: {forfeit}"
    export.keep_process(process)
    return replace(spec, source=export)


class _NothingLeft:
    """What a tournament asks of a submission's process. An export prints and leaves nothing."""

    log, callable = "", None

    def finish(self) -> None:
        pass


class ExportBot(Bot):
    """Plays one episode as `team`, whose `seats` it keeps if it fails. Always `close` it."""

    process = _NothingLeft()

    def __init__(
        self,
        player: PlayerSpec,
        game: Game[Any],
        team: int,
        seats: Sequence[int],
        limits: Limits,
        seed: int,
    ) -> None:
        turn, reserve = limits.turn_seconds, limits.overage_seconds
        self._turn = getattr(game.options, "act_timeout", TURN_SECONDS) if turn is None else turn
        self._reserve = OVERAGE_SECONDS if reserve is None else reserve
        self._whole_reserve = self._reserve
        self._export, self._seed, self.timing = player.source, seed, Timing()
        self._sent: dict[int, list[Any]] = {}
        #: Only a move can forfeit, so an earlier failure waits for the first.
        self._failure: Forfeit | None = None
        self._process: Any = None
        with self._starting():
            self._process = self._export.take_process(game, limits)
            seats = self._process.call("sit", player.settings, team)
        super().__init__(game.full, seats)

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except Forfeit as forfeit:
            self._failure = forfeit

    def reset(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        """`seeds` are one seat's stream, and the export's bots each need their own."""
        if not self._failure:
            with self._starting():
                self._process.call("reset", self._arrays(state), self._seed)

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        if self._failure:
            raise self._failure
        try:
            answer = self._process.call(
                "act", self._arrays(state), seconds=self._turn + self._reserve
            )
        finally:
            if (self.game.status(state)[0, self.agents] == ACTING).any():
                self.timing.add(self._process.seconds)
        self._reserve -= max(self._process.seconds - self._turn, 0)
        actions[0, self.agents] = answer

    def usage(self) -> Usage:
        held = self._process.bytes_held if self._process else 0
        return Usage(self._turn, self._whole_reserve, self._whole_reserve - self._reserve, held)

    def _arrays(self, state: Any) -> bytes:
        """Those of `state`, with None for a level that was sent already, since it is large."""
        arrays: list[Array | None] = list(leaves(state))
        for number, array in enumerate(leaves(state)):
            if array.dtype == object:
                last, self._sent[number] = self._sent.get(number), list(array.flat)
                if last and all(map(operator.is_, last, array.flat)):
                    arrays[number] = None
        return pickle.dumps(arrays)

    def close(self) -> None:
        if self._process:
            self._export.keep_process(self._process)
