"""Drop the files of old versions.

A version names only its parent's files and fresh ones. So a file that was meant for a published
version, and that no kept version names, will never be named again, and no lock is needed.
"""

import contextlib
import time
from dataclasses import dataclass
from functools import partial

from streamnb import locations
from streamnb.jobs.command import command
from streamnb.options.commands import PruneOptions
from streamnb.results import Result
from streamnb.store.directory import GRACE_SECONDS, ModelDirectory, meant_for, version_name
from streamnb.store.ledger import Ledger
from streamnb.store.version import PrunedError, Version, with_newest

_FOLDERS = ("tables", "spellings", "ledger", "versions")


@dataclass(frozen=True)
class Pruned(Result):
    model: str
    dry_run: bool
    kept_versions: list[int]
    pruned_versions: list[int]
    """By this run."""
    deleted_files: int
    freed_bytes: int


@command(PruneOptions)
def prune(options: PruneOptions) -> Pruned:
    return with_newest(options.model, partial(_prune, options))


def _prune(options: PruneOptions, newest: Version) -> Pruned:
    directory, listed = newest.directory, newest.directory.versions()
    earlier = [n for n in range(1, newest.number) if n not in listed.pruned]
    recent = [n for n in earlier if n > newest.number - options.keep_versions]
    kept, needed = _versions_to_keep(recent, newest)
    dropped = [number for number in earlier if number not in kept]
    checkpoint_folders = _checkpoint_folders(directory)
    unneeded = _unneeded_files(directory, needed, newest.number) | _checkpoints_in(
        checkpoint_folders
    )
    if not options.dry_run:
        # Marked first, so that a reader who misses a file can tell why.
        for number in dropped:
            locations.write(directory.path(version_name(number, "pruned")), b"")
        for path in unneeded:
            locations.remove(path)
        locations.remove_if_empty(*checkpoint_folders, directory.path("checkpoints"))
        _renew_newest_mark(directory, listed.marked, newest.number)
    return Pruned(
        model=directory.location,
        dry_run=options.dry_run,
        kept_versions=kept,
        pruned_versions=dropped,
        deleted_files=len(unneeded),
        freed_bytes=sum(unneeded.values()),
    )


def _versions_to_keep(recent: list[int], newest: Version) -> tuple[list[int], set[str]]:
    """Their numbers, and the files that they need."""
    kept, needed = [], set(newest.files)
    for number in recent:
        version = Version(newest.directory, newest.directory.manifest(number))
        with contextlib.suppress(PrunedError):  # Another prune has just dropped it.
            if not _holds_forgotten_data(version.ledger, newest.ledger):
                needed |= version.files
                kept.append(number)
    return [*kept, newest.number], needed


def _renew_newest_mark(directory: ModelDirectory, marked: list[int], newest: int) -> None:
    """A writer that was killed just after publishing leaves the mark on an older version."""
    if max(marked, default=0) < newest:
        directory.mark_newest(newest)
    for number in marked:
        if number < newest:
            locations.remove(directory.path(version_name(number, "newest")))


def _holds_forgotten_data(ledger: Ledger, newest: Ledger) -> bool:
    """A batch that was subtracted may still be a term in the version's sum."""
    forgotten = set(newest.entries("forgotten")) - set(ledger.entries("forgotten"))
    both = Ledger([*ledger.batches.values(), *newest.batches.values()])
    return bool(both.overlaps(ledger.entries("learned", "aged out", "replaced"), forgotten))


def _unneeded_files(directory: ModelDirectory, needed: set[str], newest: int) -> dict[str, int]:
    """With their sizes. Files that streamnb did not write are never among them."""
    names = locations.names_in(directory.location)
    for folder in _FOLDERS:
        names += [f"{folder}/{name}" for name in locations.names_in(directory.path(folder))]
    candidates = {
        directory.path(name): meant_for(name)
        for name in names
        if name not in needed and (meant_for(name) or name.endswith(locations.TEMPORARY_SUFFIX))
    }
    return {
        path: entry.size
        for path, entry in locations.entries(candidates).items()
        if entry
        if _is_spent(path, candidates[path], newest) or time.time() - entry.modified > GRACE_SECONDS
    }


def _is_spent(path: str, version: int | None, newest: int) -> bool:
    """Whether no writer can still want a file. One meant for a later version may be published."""
    if version is None or version > newest:
        return False
    return not path.endswith(locations.TEMPORARY_SUFFIX) or locations.is_abandoned(path)


def _checkpoints_in(folders: list[str]) -> dict[str, int]:
    """Checkpoints get no grace: a running job that loses one only does that work again."""
    paths = [f"{folder}/{name}" for folder in folders for name in locations.names_in(folder)]
    return {path: entry.size for path, entry in locations.entries(paths).items() if entry}


def _checkpoint_folders(directory: ModelDirectory) -> list[str]:
    root = directory.path("checkpoints")
    return [f"{root}/{name}" for name in locations.names_in(root)]
