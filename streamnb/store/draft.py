"""The next version of a model, from its first change until it is published."""

import contextlib
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from streamnb import locations
from streamnb.errors import DamagedModelError, ModelError, StorageError
from streamnb.store.directory import FOLDERS, ModelDirectory
from streamnb.store.ledger import Ledger
from streamnb.store.records import (
    FORMAT_VERSION,
    Batch,
    Layer,
    LedgerPage,
    Manifest,
    Recipe,
    Status,
)
from streamnb.store.version import PrunedError, Version, no_model, read_sum

if TYPE_CHECKING:
    from streamnb.bayes.spellings import Spellings
    from streamnb.bayes.table import CountTable

T = TypeVar("T")

_FOLD_RATIO = 8
_MOST_TRIES = 200


class LostRaceError(Exception):
    """Another writer published first."""


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def with_retries(directory: ModelDirectory, dry_run: bool, change: Callable[["Draft"], T]) -> T:
    """Make a change to the newest version, starting again whenever another writer wins."""
    for _ in range(_MOST_TRIES):
        parent = Version.newest(directory)
        try:
            with contextlib.closing(Draft(directory, parent, dry_run)) as draft:
                return change(draft)
        except LostRaceError:
            continue
        except (PrunedError, DamagedModelError):
            # Once another writer has won, `prune` may take the files that this one needs.
            if directory.versions().newest == (parent.number if parent else 0):
                raise
    raise ModelError(f"Other writers kept changing {directory.location}. Try again later.")


class Draft:
    """A version may name only its parent's files and fresh ones.

    So a file that the newest version does not name is never named again, and `prune` needs
    no lock against writers.
    """

    recipe: Recipe

    def __init__(self, directory: ModelDirectory, parent: Version | None, dry_run: bool) -> None:
        self.directory, self.parent, self.dry_run = directory, parent, dry_run
        self.number = parent.number + 1 if parent else 1
        self.batches = dict(parent.ledger.batches) if parent else {}
        self.layers = list(parent.manifest.counts) if parent else []
        if parent:
            self.recipe = parent.recipe
        self._base = parent
        self._terms: list[CountTable] = []
        self._next_order = max((batch.order for batch in self.batches.values()), default=0) + 1
        self._written: list[str] = []
        self._adopted: dict[str, str] = {}
        self._unwritten: dict[str, CountTable] = {}
        self.is_founding = False
        """Whether the batches that it learns found the model."""

    @property
    def previous(self) -> Version:
        """The parent, for a change that needs one."""
        if not self.parent:
            raise no_model(self.directory)
        return self.parent

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.batches.values())

    @property
    def has_changed(self) -> bool:
        parent = self.parent
        return not parent or (self.batches, self.recipe) != (parent.ledger.batches, parent.recipe)

    @property
    def table(self) -> "CountTable":
        from streamnb.bayes.table import add_tables

        base, self._base = [self._base.table] if self._base else [], None
        self._terms = [add_tables([*base, *self._terms])]
        return self._terms[0]

    def start_from(self, version: Version | None) -> None:
        """Take the counts of an earlier version, or none; the caller settles the batches."""
        self._base, self._terms = version, []
        self.layers = []
        if version:
            self.layers = [self._adopt_layer(layer, version) for layer in version.manifest.counts]

    def learn(self, batch: Batch, table: "CountTable", spellings: "Spellings | None") -> Batch:
        from streamnb.store.tables import encode_counts, encode_spellings

        counts = Layer(file=self._store("tables", lambda: encode_counts(table)), size=len(table))
        if self.dry_run:
            self._unwritten[counts.file] = table
        words = None
        if spellings and len(spellings.words):
            words = self._store("spellings", lambda: encode_spellings(spellings))
        stored = {"counts": counts, "spellings": words, "documents": table.n_documents}
        self._add_term(counts, table)
        return self.record(batch.model_copy(update={**stored, "status": "learned"}))

    def bring_in(self, batch: Batch, source: Version, counted: bool = False) -> None:
        """Learn a batch that another version has; `counted` if the layers already hold it."""
        assert batch.counts
        counts = self._adopt_layer(batch.counts, source)
        words = batch.spellings if self.recipe.keep_words else None
        if not counted:
            self._add_term(counts, source.sum_of([batch.counts]))
        stored = {"counts": counts, "spellings": words and self.adopt(words, source)}
        self.record(batch.model_copy(update=stored))

    def has_learned(self, batch_id: str) -> bool:
        return batch_id in self.batches and self.batches[batch_id].status == "learned"

    def unlearn(self, batch: Batch) -> None:
        assert batch.counts
        table = self._unwritten.get(batch.counts.file)
        if table is None:
            table = read_sum(self.directory, [batch.counts])
        self._add_term(batch.counts.model_copy(update={"sign": -1}), -table)
        del self.batches[batch.id]

    def keep_out(self, batch: Batch, status: Status) -> None:
        """Never takes the place of a record of the same content that is learned or forgotten."""
        twin = self.batches.get(batch.id)
        if not twin or twin.status not in ("learned", "forgotten"):
            self.record(
                batch.model_copy(update={"status": status, "counts": None, "spellings": None})
            )

    def record(self, batch: Batch) -> Batch:
        """A batch with no order yet becomes the newest."""
        if not batch.order:
            fresh = {"order": self._next_order, "version": self.number}
            batch = batch.model_copy(update={**fresh, "created": batch.created or now()})
        self._next_order = max(self._next_order, batch.order + 1)
        self.batches[batch.id] = batch
        return batch

    def adopt(self, name: str, source: Version) -> str:
        """The name by which this version may use a file of `source`."""
        if self.parent and name in self.parent.files:
            return name
        if name not in self._adopted:
            self._adopted[name] = self._store(name.partition("/")[0], lambda: source.read(name))
        return self._adopted[name]

    def publish(self, action: str, summary: str) -> Manifest:
        table = self.table
        if table.class_documents.min(initial=1) < 1 or table.documents.min(initial=1) < 1:
            raise ModelError("The change would leave negative counts. Run `streamnb verify`.")
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            version=self.number,
            id=secrets.token_hex(8),
            created=now(),
            action=action,
            summary=summary,
            documents=table.n_documents,
            n_classes=len(table.classes),
            counts_digest=table.digest(),
            recipe=self.recipe,
            counts=() if self.dry_run else self._folded_counts(),
            ledger=() if self.dry_run else self._folded_ledger(),
        )
        if self.dry_run:
            return manifest
        locations.check_exclusive_create(self.directory.location)
        # From here the manifest may exist whatever is raised, so its files must stay.
        written, self._written = self._written, []
        if not self.directory.publish(manifest):
            self._written = written
            raise LostRaceError
        self.directory.mark_newest(self.number)
        named = {layer.file for layer in (*manifest.counts, *manifest.ledger)}
        named.update(name for batch in self.batches.values() for name in batch.files())
        self._written = [name for name in written if name not in named]
        return manifest

    def close(self) -> None:
        """Delete the files that were written for nothing."""
        with contextlib.suppress(StorageError):
            for name in self._written:
                locations.remove(self.directory.path(name))
        if not self.parent and not self.dry_run:
            locations.remove_if_empty(*map(self.directory.path, FOLDERS), self.directory.location)

    def _adopt_layer(self, layer: Layer, source: Version) -> Layer:
        return layer.model_copy(update={"file": self.adopt(layer.file, source)})

    def _add_term(self, layer: Layer, table: "CountTable") -> None:
        from streamnb.bayes.table import stack_table

        opposite = layer.model_copy(update={"sign": -layer.sign})
        if layer.sign < 0 and opposite in self.layers:
            self.layers.remove(opposite)
        else:
            self.layers.append(layer)
        stack_table(self._terms, table)

    def _store(self, folder: str, encode: Callable[[], bytes]) -> str:
        if self.dry_run:
            return f"{folder}/{secrets.token_hex(8)}"
        suffix = "json" if folder == "ledger" else "parquet"
        self._written.append(self.directory.store(folder, self.number, suffix, encode()))
        return self._written[-1]

    def _folded_counts(self) -> tuple[Layer, ...]:
        from streamnb.store.tables import encode_counts

        start = _fold_start(self.layers)
        own = {batch.counts for batch in self.batches.values()}
        # In a single table, nothing that was subtracted can be seen.
        if not own.issuperset(self.layers) and self._has_forgotten_more():
            start = 0
        if start is None:
            return tuple(self.layers)
        table = read_sum(self.directory, self.layers[start:]) if start else self.table
        folded = Layer(file=self._store("tables", lambda: encode_counts(table)), size=len(table))
        return (*self.layers[:start], folded)

    def _has_forgotten_more(self) -> bool:
        before = self.parent.ledger.entries("forgotten") if self.parent else ()
        return not set(self.ledger.entries("forgotten")).issubset(before)

    def _folded_ledger(self) -> tuple[Layer, ...]:
        before = self.parent.ledger.batches if self.parent else {}
        layers = list(self.parent.manifest.ledger) if self.parent else []
        ids = {i for i in {*before, *self.batches} if before.get(i) != self.batches.get(i)}
        if not ids:
            return tuple(layers)
        start = _fold_start([*layers, Layer(file="", size=self._page_size(ids))])
        if start is not None and self.parent:
            for page in self.parent.pages[start:]:
                ids.update(page.dropped, (batch.id for batch in page.batches))
            del layers[start:]
        page = LedgerPage(
            format_version=FORMAT_VERSION,
            batches=tuple(batch for batch in self.batches.values() if batch.id in ids),
            dropped=tuple(sorted(ids - self.batches.keys())) if layers else (),
        )
        name = self._store("ledger", lambda: page.model_dump_json(exclude_defaults=True).encode())
        return (*layers, Layer(file=name, size=self._page_size(ids)))

    def _page_size(self, ids: set[str]) -> int:
        return sum(len(self.batches[i].pieces) if i in self.batches else 1 for i in ids)


def _fold_start(layers: Sequence[Layer]) -> int | None:
    """Where the longest tail starts that is many times the size of its largest layer.

    Summing such tails keeps the layers few, yet rewrites each row only a few times.
    """
    start, total, largest = None, 0, 0
    for place in reversed(range(len(layers))):
        total, largest = total + layers[place].size + 1, max(largest, layers[place].size + 1)
        if total >= _FOLD_RATIO * largest:
            start = place
    return start
