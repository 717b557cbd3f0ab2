"""Finished runs, kept on disk: memory stays small, and a killed sweep loses none of them."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from bayesfilter import BadFile
from bayesfilter_sim.results.records import Record

FORMAT = 1
_RECORD = TypeAdapter(Record)
_SOME = "FROM runs WHERE scenario = ? AND seed BETWEEN ? AND ?"


class Ledger:
    """Records by seed, under a key that stands for their scenario."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, key: str, record: Record) -> None:
        row = key, record.seed, record.error is not None, _text(record)
        self._database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", row)

    def holds(self, key: str, record: Record) -> bool:
        """Whether exactly this record is saved."""
        query = f"SELECT 1 {_SOME} AND record = ?"
        rows = self._database.execute(query, (key, record.seed, record.seed, _text(record)))
        return rows.fetchone() is not None

    def count(self, key: str, seeds: range) -> int:
        rows = self._database.execute(f"SELECT count(*) {_SOME}", (key, seeds[0], seeds[-1]))
        return int(rows.fetchone()[0])

    def records(self, key: str, seeds: range) -> Iterator[Record]:
        """In order of seed, one at a time."""
        query = f"SELECT record {_SOME} ORDER BY seed"
        for (text,) in self._database.execute(query, (key, seeds[0], seeds[-1])):
            yield _RECORD.validate_python(json.loads(text))

    def forget(self, key: str, everything: bool) -> None:
        """Drop all of its runs, or only those that raised, whose cause may have passed."""
        query = "DELETE FROM runs WHERE scenario = ? AND (raised OR ?)"
        self._database.execute(query, (key, everything))


def _text(record: Record) -> str:
    return json.dumps(record, default=lambda scalar: scalar.item())


@contextmanager
def open_ledger(path: Path | None = None) -> Iterator[Ledger]:
    """The ledger at `path`, or a temporary one. Each record is saved as it is added."""
    name = path or "the temporary file of results"
    try:
        file = path.absolute() if path else ""
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] not in (0, FORMAT):
                raise BadFile(f"{name}: is from another version; delete it, or use another --out")
            database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA user_version = {FORMAT};
                CREATE TABLE IF NOT EXISTS runs (
                    scenario TEXT, seed INTEGER, raised INTEGER, record TEXT,
                    PRIMARY KEY (scenario, seed));
            """)
            yield Ledger(database)
    except sqlite3.OperationalError as error:
        raise OSError(f"{name}: cannot be written ({error})") from None
    except sqlite3.DatabaseError as error:
        raise BadFile(f"{name}: is damaged ({error}); delete it, or use another --out") from None
