"""Finished games, stored at once in SQLite, so that a killed evaluation loses none of them."""

import contextlib
import io
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.core.files import require_unused
from covey.evaluation.matches import EpisodeRecord
from covey.evaluation.timing import Timing

FILE, VERSION = "games.sqlite", 1
_SCHEMA = f"""
PRAGMA user_version = {VERSION};
CREATE TABLE plan (json TEXT);
CREATE TABLE games (number INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE records (number INTEGER PRIMARY KEY, npz BLOB, forfeits TEXT);
CREATE TABLE logs (number INTEGER, seat INTEGER, text TEXT, PRIMARY KEY (number, seat));
CREATE TABLE timings (entry INTEGER, json TEXT);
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


class BatchResults(NamedTuple):
    """Games that were played together."""

    results: list[GameResult]
    records: dict[int, EpisodeRecord]  # by game
    logs: dict[tuple[int, int], str]  # by game and seat
    timings: dict[int, Timing]  # by entry


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM games")}

    def add(self, played: BatchResults) -> None:
        """All of it or nothing. A game that is stored already stays as it is."""
        rows: dict[str, list[tuple[Any, ...]]] = {
            "games": [(r.number, json.dumps(r._asdict())) for r in played.results],
            "records": [(n, _pack(r), json.dumps(r.forfeits)) for n, r in played.records.items()],
            "logs": [(*key, text) for key, text in played.logs.items()],
            "timings": [(entry, json.dumps(t.to_data())) for entry, t in played.timings.items()],
        }
        with self._database:
            for table, values in rows.items():
                if values:
                    marks = ", ".join("?" * len(values[0]))
                    insert = f"INSERT OR IGNORE INTO {table} VALUES ({marks})"
                    self._database.executemany(insert, values)

    def results(self) -> list[GameResult]:
        rows = self._database.execute("SELECT json FROM games ORDER BY number")
        return [GameResult(*json.loads(text).values()) for (text,) in rows]

    def recorded(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM records")}

    def record(self, number: int) -> EpisodeRecord | None:
        query = "SELECT npz, forfeits FROM records WHERE number = ?"
        for packed, forfeits in self._database.execute(query, (number,)).fetchall():
            return EpisodeRecord(np.load(io.BytesIO(packed))["actions"], json.loads(forfeits))
        return None

    def log(self, number: int, seat: int) -> str:
        query = "SELECT text FROM logs WHERE number = ? AND seat = ?"
        return (self._database.execute(query, (number, seat)).fetchone() or [""])[0]

    def logs(self) -> Iterator[tuple[int, int, str]]:
        return self._database.execute("SELECT * FROM logs")

    def timings(self) -> Mapping[int, Timing]:
        merged: dict[int, Timing] = defaultdict(Timing)
        for entry, text in self._database.execute("SELECT * FROM timings"):
            merged[entry].merge(Timing.from_data(json.loads(text)))
        return merged


def _pack(record: EpisodeRecord) -> bytes:
    packed = io.BytesIO()
    np.savez_compressed(packed, actions=record.actions)
    return packed.getvalue()


def check_folder(out: Path | None, resume: bool) -> None:
    if out is None:
        if resume:
            raise ValueError("--resume needs --out, the folder of the evaluation")
    elif not (resume and (out / FILE).is_file()):
        # Resuming nothing starts afresh, so that one command serves every try.
        remedy = "add --resume to go on with it, or " if (out / FILE).is_file() else ""
        require_unused(out, f"{remedy}choose another --out")


@contextlib.contextmanager
def open_store(out: Path | None, plan: dict[str, Any]) -> Iterator[Store]:
    """Temporary without `out`. Games that it holds must have been of the same `plan`."""
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(out / FILE if out else "", timeout=1)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")  # one evaluation at a time
            database.executescript("BEGIN EXCLUSIVE; COMMIT")
            _settle_plan(database, json.loads(json.dumps(plan, default=repr)), out)
            yield Store(database)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise ValueError(f"{out}: another evaluation is running there; wait for it") from None
        raise OSError(f"{out}/{FILE}: {error}; put that right and add --resume") from None


def _settle_plan(database: sqlite3.Connection, plan: dict[str, Any], out: Path | None) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == 0:
        database.executescript(f"BEGIN; {_SCHEMA} COMMIT")
    elif version != VERSION:
        raise ValueError(f"{out}/{FILE}: version {version} is too new for this covey; upgrade it")
    for (text,) in database.execute("SELECT json FROM plan").fetchall():
        before = {"--opening-moves": 0} | json.loads(text)  # which older plans lack
        before["limits"] = {name: before["limits"][name] for name in plan["limits"]}
        if plan["games"] < before.pop("games"):
            raise ValueError(f"{out}: was started with more --games; give at least as many")
        for key, value in before.items():
            if plan[key] != value:
                raise ValueError(
                    f"{out}: was started with different {key}; resume with the same files and "
                    "flags, or choose another --out"
                )
    with database:
        database.execute("DELETE FROM plan")
        database.execute("INSERT INTO plan VALUES (?)", (json.dumps(plan),))
