"""Finished games, stored at once in SQLite, so that a killed evaluation loses none of them."""

import contextlib
import io
import itertools
import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.core.files import claim_folder, require_unused
from covey.evaluation.accounts import Rows
from covey.evaluation.matches import EpisodeRecord
from covey.evaluation.timing import Timing, Usage

FILE, RESULTS = "games.sqlite", "results.json"
#: A store becomes version 2 once it is a ladder, whose games an earlier release would misread.
FIRST_VERSION, VERSION = 1, 2
#: Keys of a plan that may change between runs.
_FREE = ("games", "details", "ladder")
#: What a plan stands for that was stored before it had these keys.
_OLDER_PLAN = {"--opening-moves": 0, "--max-moves": None, "own seeds": False}
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SCHEMA = f"""
PRAGMA user_version = {FIRST_VERSION};
CREATE TABLE plan (json TEXT);
CREATE TABLE games (number INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE records (number INTEGER PRIMARY KEY, npz BLOB, forfeits TEXT);
CREATE TABLE logs (number INTEGER, seat INTEGER, text TEXT, PRIMARY KEY (number, seat));
CREATE TABLE timings (entry INTEGER, json TEXT);
"""
#: A store has it only once a game has given an account, which those of earlier releases never did.
_ACCOUNTS = "CREATE TABLE IF NOT EXISTS accounts (number INTEGER PRIMARY KEY, zipped_json BLOB)"
#: A batch that grows is played again, and a stored game may then go otherwise.
_ADD_FOR_NEW_GAME = """
INSERT INTO {} SELECT * FROM (SELECT ? AS new, {})
WHERE NOT EXISTS (SELECT * FROM games WHERE number = new)
"""


class GameResult(NamedTuple):
    """One game. The lists have an item for each seat."""

    number: int
    round: int
    level: int
    seating: list[int]
    teams: list[str]
    scores: list[float]
    forfeits: list[str | None]  # the reason
    callables: list[str | None]
    metrics: dict[str, float]
    digest: int | None = None  # of its moves
    cut_at: int = 0  # the moves after which it was cut, if it did not end

    @property
    def checksum(self) -> int:
        """Of its outcome. SQLite would not notice a changed digit."""
        return zlib.crc32(json.dumps(self._replace(digest=None)).encode())


class BatchResults(NamedTuple):
    """Games that were played together."""

    results: list[GameResult]
    records: dict[int, EpisodeRecord]  # by game
    logs: dict[tuple[int, int], str]  # by game and seat
    timings: dict[int, Timing]  # by entry
    accounts: dict[int, bytes]  # by game, from `pack_rows`
    usages: list[Usage]  # of the submissions, which are not stored


class Store:
    def __init__(self, database: sqlite3.Connection, out: Path | None) -> None:
        self._database, self.out = database, out
        self._order: Sequence[int] | None = None
        #: What the stored games were played under, unless the store is new.
        self.plan: dict[str, Any] | None = None

    def load(self) -> None:
        """Reads all of it once, so that damage shows before anything is played or written."""
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise ValueError(
                f"{self.out}/{FILE}: version {version} is too new for this covey; upgrade it"
            )
        try:
            self._require_whole(version)
            if version < FIRST_VERSION:
                self._database.executescript(f"BEGIN; {_SCHEMA} COMMIT")
            self._read_all()
        except Exception as error:  # whatever JSON, zip or numpy make of arbitrary bytes
            if getattr(error, "sqlite_errorcode", _DAMAGE[0]) & 0xFF not in _DAMAGE:
                raise
            raise damaged(self.out) from error

    def _require_whole(self, version: int) -> None:
        """SQLite reads zeros where a page is cut off, and takes an empty file for a new one."""
        if self.out is None:
            return
        (page,) = self._database.execute("PRAGMA page_size").fetchone()
        reported = (self.out / RESULTS).exists()
        if (self.out / FILE).stat().st_size % page or (reported and version < FIRST_VERSION):
            raise ValueError("it is cut off")

    def _read_all(self) -> None:
        if self._database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise ValueError("it is inconsistent")
        for (text,) in self._database.execute("SELECT json FROM plan"):
            plan = _OLDER_PLAN | json.loads(text)
            self.plan = plan | {"games": int(plan["games"]), "limits": dict(plan["limits"])}
        if (games := self.results()) and not self.plan:
            raise ValueError("it has no plan")
        strays = (self.recorded() | self.accounted()) - self.finished()
        if {game.number for game in games} != self.finished() or strays:
            raise ValueError("its games are misnumbered")
        for number in self.recorded():
            self.record(number)
        for number in self.accounted():
            self.account(number)
        list(self.logs())
        for timing in self.timings().values():
            timing.summary()

    def require(self, scheduled: Mapping[int, tuple[Any, ...]], teams: Collection[str]) -> None:
        """Refuses a game that lacks the round, level and seating that are `scheduled` for it."""
        games_fit = all(
            scheduled.get(g.number) == (g.round, g.level, tuple(g.seating))
            and all(team in teams for team in g.teams)
            for g in self.results()
        )
        logs_fit = all(
            number in scheduled and seat in range(len(scheduled[number][2])) and type(text) is str
            for number, seat, text in self.logs()
        )
        if not (games_fit and logs_fit):
            raise damaged(self.out)

    def settle(self, plan: dict[str, Any]) -> None:
        """Stores `plan`, which must be that of the games so far, but for having more of them."""
        plan = json.loads(json.dumps(plan, default=repr))
        if self.plan:
            if plan["games"] < self.plan["games"]:
                raise ValueError(
                    f"{self.out}: was started with more --games; give at least as many"
                )
            limits = {
                name: self.plan["limits"].get(name, own) for name, own in plan["limits"].items()
            }
            before = self.plan | {"limits": limits}
            fixed = (key for key in plan if key not in _FREE)
            if key := next((key for key in fixed if plan[key] != before.get(key)), None):
                raise ValueError(
                    f"{self.out}: was started with different {key}; resume with the same files "
                    "and flags, or choose another --out"
                )
            if all(plan.get(key) == self.plan.get(key) for key in _FREE):
                return
        with self._database:
            self._database.execute("DELETE FROM plan")
            self._database.execute("INSERT INTO plan VALUES (?)", (json.dumps(plan),))
            if "ladder" in plan:
                self._database.execute(f"PRAGMA user_version = {VERSION}")
        self.plan = plan

    def renumber(self, order: Sequence[int]) -> None:
        """From now on entry `n` stands for the stored `order[n]`, in all that goes in and out."""
        self._order = order

    def _stored_as(self, entry: int) -> int:
        return entry if self._order is None else self._order[entry]

    def _entries(self) -> Callable[[int], int]:
        order = self._order
        return int if order is None else {own: n for n, own in enumerate(order)}.__getitem__

    def stop_at(self, games: int) -> None:
        """Lowers the plan's number of games."""
        plan, self.plan = self.plan or {}, None
        self.settle(plan | {"games": games})

    def finished(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM games")}

    def add(self, played: BatchResults) -> None:
        """All of it or nothing. A game that is stored already stays as it is."""
        rows: dict[str, list[tuple[Any, ...]]] = {
            "games": [(r.number, _as_json(_reseated(r, self._stored_as))) for r in played.results],
            "records": [(n, _pack(r), json.dumps(r.forfeits)) for n, r in played.records.items()],
            "logs": [(*key, text) for key, text in played.logs.items()],
            "timings": [
                (self._stored_as(n), json.dumps(t.to_data())) for n, t in played.timings.items()
            ],
        }
        with self._database:
            if played.accounts:
                self._database.execute(_ACCOUNTS)
                insert = _ADD_FOR_NEW_GAME.format("accounts", "?")
                self._database.executemany(insert, played.accounts.items())
            insert = _ADD_FOR_NEW_GAME.format("records", "?, ?")
            self._database.executemany(insert, rows.pop("records"))
            for table, values in rows.items():
                if values:
                    marks = ", ".join("?" * len(values[0]))
                    insert = f"INSERT OR IGNORE INTO {table} VALUES ({marks})"
                    self._database.executemany(insert, values)

    def results(self) -> list[GameResult]:
        rows = self._database.execute("SELECT json FROM games ORDER BY number")
        entry_of = self._entries()
        games = [_reseated(_from_json(text), entry_of) for (text,) in rows]
        # Games that an earlier release stored may lack a metric, whose mean would leave them out.
        names = {name for game in games for name in game.metrics}
        partial = {name for name in names if any(name not in game.metrics for game in games)}
        for game, name in itertools.product(games, partial):
            game.metrics.pop(name, None)
        return games

    def recorded(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM records")}

    def record(self, number: int) -> EpisodeRecord | None:
        query = "SELECT npz, forfeits FROM records WHERE number = ?"
        for packed, forfeits in self._database.execute(query, (number,)).fetchall():
            listed = [(int(step), int(agent), why) for step, agent, why in json.loads(forfeits)]
            return EpisodeRecord(np.load(io.BytesIO(packed))["actions"], listed)
        return None

    def accounted(self) -> set[int]:
        if not self._database.execute("PRAGMA table_info(accounts)").fetchall():
            return set()
        return {number for (number,) in self._database.execute("SELECT number FROM accounts")}

    def account(self, number: int) -> Rows:
        """Of a game that is `accounted`."""
        query = "SELECT zipped_json FROM accounts WHERE number = ?"
        (packed,) = self._database.execute(query, (number,)).fetchone()
        names, *rows = json.loads(zlib.decompress(packed))
        return [dict(zip(names, row, strict=True)) for row in rows]

    def log(self, number: int, seat: int) -> str:
        query = "SELECT text FROM logs WHERE number = ? AND seat = ?"
        return (self._database.execute(query, (number, seat)).fetchone() or [""])[0]

    def logs(self) -> Iterator[tuple[int, int, str]]:
        return self._database.execute("SELECT * FROM logs")

    def timings(self) -> Mapping[int, Timing]:
        merged: dict[int, Timing] = defaultdict(Timing)
        entry_of = self._entries()
        for entry, text in self._database.execute("SELECT * FROM timings"):
            merged[entry_of(entry)].merge(Timing.from_data(json.loads(text)))
        return merged


def _reseated(game: GameResult, number_of: Callable[[int], int]) -> GameResult:
    return game._replace(seating=[*map(number_of, game.seating)])


def _as_json(game: GameResult) -> str:
    return json.dumps(game._asdict() | {"checksum": game.checksum})


def _from_json(text: str) -> GameResult:
    fields = {"level" if name == "venue" else name: own for name, own in json.loads(text).items()}
    checksum = fields.pop("checksum", None)  # which older games lack
    game = GameResult(**fields)
    seats = {len(own) for own in (game.seating, game.teams, game.scores, game.forfeits)}
    if checksum not in (None, game.checksum) or seats != {len(game.callables)}:
        raise ValueError("a game has changed")
    return game


def _pack(record: EpisodeRecord) -> bytes:
    packed = io.BytesIO()
    np.savez_compressed(packed, actions=record.actions)
    return packed.getvalue()


def pack_rows(rows: Rows) -> bytes:
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    return zlib.compress(json.dumps(table, separators=(",", ":")).encode())


def damaged(out: Path | None) -> ValueError:
    return ValueError(
        f"{out}/{FILE}: is cut off or damaged, so nothing there was changed; put a whole copy "
        "back, or choose another --out"
    )


def check_folder(out: Path | None, resume: bool) -> None:
    """Refuses at once what `open_store` would refuse only after the players are loaded."""
    if out is None:
        if resume:
            raise ValueError("--resume needs --out, the folder of the evaluation")
    elif not _resumes(out, resume):
        require_unused(out, _remedy(out))


def _resumes(out: Path, resume: bool) -> bool:
    """Resuming nothing starts afresh, so that one command serves every try."""
    return resume and (out / FILE).is_file()


def _remedy(out: Path) -> str:
    resume = "add --resume to go on with it, or " if (out / FILE).is_file() else ""
    return f"{resume}choose another --out"


@contextlib.contextmanager
def open_store(out: Path | None, resume: bool) -> Iterator[Store]:
    """Temporary without `out`, which is otherwise held until the block ends."""
    with contextlib.ExitStack() as stack:
        if out is not None:
            stack.enter_context(claim_folder(out, _remedy(out), resume=_resumes(out, resume)))
        try:
            database = sqlite3.connect(out / FILE if out else "", timeout=1)
            stack.callback(database.close)
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.executescript("BEGIN EXCLUSIVE; ROLLBACK")
            (store := Store(database, out)).load()
            yield store
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", _DAMAGE[0]) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ValueError(f"{out}/{FILE}: another program has it open; close it") from None
            if code in _DAMAGE:
                raise damaged(out) from None
            raise OSError(f"{out}/{FILE}: {error}; put that right and add --resume") from None
