"""Check a model's files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from streamnb.errors import DamagedModelError, ModelError, StorageError
from streamnb.jobs.command import command
from streamnb.options.commands import VerifyOptions
from streamnb.results import Result
from streamnb.store.directory import ModelDirectory
from streamnb.store.version import PrunedError, Version, no_model, with_newest
from streamnb.strings import counted

_MOST_FAULTS_SHOWN = 50


@dataclass(frozen=True)
class Verified(Result):
    model: str
    versions: int
    files: int


@command(VerifyOptions)
def verify(options: VerifyOptions) -> Verified:
    directory = ModelDirectory(options.model)
    listed = directory.versions()
    if not listed.newest:
        raise no_model(directory)
    audit = _Audit(directory)
    for number in range(1, listed.newest + 1):
        audit.check_version(number, is_pruned=number in listed.pruned)
    with audit.noting_faults():
        directory.checked_sightings()
    audit.raise_faults()
    with_newest(options.model, _check_sum)
    return Verified(directory.location, listed.newest, listed.newest + len(audit.checked))


def _check_sum(version: Version) -> None:
    of_batches = version.sum_of(batch.counts for batch in version.ledger.learned() if batch.counts)
    if not of_batches.digest() == version.table.digest() == version.manifest.counts_digest:
        raise DamagedModelError(
            f"The counts of version {version.number} of {version.directory.location} are not the "
            "sum of its batches. Roll back to an earlier version."
        )


class _Audit:
    """Reads each file once, and goes on after a fault so as to name them all."""

    def __init__(self, directory: ModelDirectory) -> None:
        self._directory = directory
        self._faults: dict[str, None] = {}
        self.checked: set[str] = set()

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except PrunedError:
            pass  # Since the versions were listed.
        except (ModelError, StorageError) as error:
            self._faults[str(error)] = None

    def check_version(self, number: int, is_pruned: bool) -> None:
        with self.noting_faults():
            version = Version(self._directory, self._directory.manifest(number))
            if not is_pruned:
                # Apart and first, since finding the other files needs a whole ledger.
                self._check_files(version, version.layer_files)
                self._check_files(version, version.files)

    def raise_faults(self) -> None:
        shown = list(self._faults)[:_MOST_FAULTS_SHOWN]
        if n_more := len(self._faults) - len(shown):
            shown.append(f"And {counted(n_more, 'more fault')}.")
        if shown:
            raise DamagedModelError(" ".join(shown))

    def _check_files(self, version: Version, names: set[str]) -> None:
        for name in sorted(names - self.checked):
            with self.noting_faults():
                version.read(name)
                self.checked.add(name)
