"""Small corpora whose counts are known, for the tests of what a model learns and forgets."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq

import streamnb
from tests.support import write_rows


def day(name, n_rows=4, **columns):
    """Rows with one word, `only<name>`, that no other day has."""
    return [
        {"text": f"only{name} {'ab'[n % 2]}word row{n}", "label": "ab"[n % 2], **columns}
        for n in range(n_rows)
    ]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data if isinstance(data, bytes) else lines(data))


class Site:
    """An inbox and a model."""

    def __init__(self, root):
        self.root, self.inbox, self.model = root, root / "inbox", root / "model"
        self._clock = 1_700_000_000

    def put(self, name, rows):
        """Tests are quicker than the file system's clock, so each write gets its own time."""
        path, self._clock = write_rows(self.inbox / name, rows), self._clock + 1
        os.utime(path, (self._clock, self._clock))
        return path

    def train(self, **options):
        return streamnb.train(self.inbox, self.model, **{"tune": False, **options})

    def update(self, **options):
        return streamnb.update(self.inbox, self.model, **options)

    def forget(self, *targets, **options):
        return streamnb.forget(targets, self.model, **options)

    def holds(self, *days, **features):
        """Whether the counts are those of one training on these rows."""
        frame = pa.Table.from_pylist([row for rows in days for row in rows])
        fresh = streamnb.train(frame, self.root / "fresh", tune=False, dry_run=True, **features)
        return streamnb.info(self.model).counts_digest == fresh.counts_digest

    def files(self):
        return {path: path.read_bytes() for path in self.model.rglob("*") if path.is_file()}

    def stored_strings(self):
        """Every spelling and label in any table of the model, be it in use or not."""
        tables = [pq.read_table(path) for path in self.model.rglob("*.parquet")]
        cells = (str(v) for table in tables for column in table for v in column.to_pylist())
        return " ".join([*cells, *(str(table.schema.metadata) for table in tables)])
