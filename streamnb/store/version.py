"""Reading one published version."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from streamnb.errors import DamagedModelError, ModelError
from streamnb.store.directory import ModelDirectory
from streamnb.store.ledger import Ledger
from streamnb.store.records import TOKENISER_VERSION, Batch, Layer, LedgerPage, Manifest

if TYPE_CHECKING:
    from streamnb.bayes.spellings import Spellings
    from streamnb.bayes.table import CountTable

T = TypeVar("T")

_SPELLING_FILES_AT_ONCE = 64


class PrunedError(ModelError):
    """The version's tables were dropped by `prune`."""


class Version:
    """Its files are read when first needed. The tables' code is too: it is slow to import."""

    def __init__(self, directory: ModelDirectory, manifest: Manifest) -> None:
        self.directory, self.manifest = directory, manifest
        self.number, self.recipe = manifest.version, manifest.recipe
        if self.recipe.tokeniser != TOKENISER_VERSION:
            raise ModelError(
                f"{directory.location} uses tokeniser version {self.recipe.tokeniser}, which this "
                "streamnb does not have. Upgrade streamnb."
            )

    @classmethod
    def newest(cls, directory: ModelDirectory) -> "Version | None":
        number = directory.versions().newest
        return cls(directory, directory.manifest(number)) if number else None

    @classmethod
    def open(cls, location: str, at: int | None = None) -> "Version":
        directory = ModelDirectory(location)
        versions = directory.versions()
        if not versions.newest:
            raise no_model(directory)
        if at is not None and not 1 <= at <= versions.newest:
            raise ModelError(
                f"{directory.location} has no version {at}; the newest is {versions.newest}."
            )
        if at in versions.pruned:
            raise _pruned(directory, at)
        return cls(directory, directory.manifest(at or versions.newest))

    @cached_property
    def ledger(self) -> Ledger:
        batches: dict[str, Batch] = {}
        for page in self.pages:
            batches |= {batch.id: batch for batch in page.batches}
            for dropped in page.dropped:
                batches.pop(dropped, None)
        return Ledger(batches.values())

    @cached_property
    def pages(self) -> list[LedgerPage]:
        return [
            LedgerPage.model_validate_json(self.read(page.file)) for page in self.manifest.ledger
        ]

    @cached_property
    def table(self) -> "CountTable":
        return self.sum_of(self.manifest.counts)

    def sum_of(self, layers: Iterable[Layer]) -> "CountTable":
        with self._reading():
            return read_sum(self.directory, layers)

    def spellings(self, batches: Iterable[Batch] | None = None) -> "Spellings":
        from streamnb.bayes.spellings import Spellings
        from streamnb.store.tables import decode_spellings

        parts = []
        for batch in self.ledger.learned() if batches is None else batches:
            if batch.spellings:
                parts.append(decode_spellings(self.read(batch.spellings)))
            if len(parts) > _SPELLING_FILES_AT_ONCE:
                parts = [Spellings.union(parts)]
        return Spellings.union(parts)

    def has_learned(self, batch_id: str) -> bool:
        batch = self.ledger.batches.get(batch_id)
        return batch is not None and batch.status == "learned"

    def read(self, name: str) -> bytes:
        with self._reading():
            return self.directory.read(name)

    @cached_property
    def files(self) -> set[str]:
        """Every stored file that this version needs."""
        of_batches = {name for batch in self.ledger.learned() for name in batch.files()}
        return self.layer_files | of_batches

    @property
    def layer_files(self) -> set[str]:
        """Those that the manifest itself names."""
        return {layer.file for layer in (*self.manifest.counts, *self.manifest.ledger)}

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DamagedModelError:
            if self.number in self.directory.versions().pruned:
                raise _pruned(self.directory, self.number) from None
            raise


def with_newest(location: str, read: Callable[[Version], T]) -> T:
    """Read the newest version, starting again if it is overtaken and pruned meanwhile."""
    version = Version.open(location)
    while True:
        try:
            return read(version)
        except PrunedError:
            overtaken, version = version, Version.open(location)
            if version.number == overtaken.number:
                raise


def read_sum(directory: ModelDirectory, layers: Iterable[Layer]) -> "CountTable":
    from streamnb.bayes.table import add_tables
    from streamnb.store.tables import decode_counts

    tables = ((layer.sign, decode_counts(directory.read(layer.file))) for layer in layers)
    return add_tables(table if sign > 0 else -table for sign, table in tables)


def no_model(directory: ModelDirectory) -> ModelError:
    return ModelError(f"There is no model at {directory.location}. Make one with `streamnb train`.")


def _pruned(directory: ModelDirectory, number: int) -> PrunedError:
    return PrunedError(
        f"Version {number} of {directory.location} was pruned. `streamnb history` lists the rest."
    )
