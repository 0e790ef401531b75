"""Drop the files of old versions."""

import time
from dataclasses import dataclass

from streamnb import locations
from streamnb.jobs.command import command
from streamnb.options.commands import PruneOptions
from streamnb.results import Result
from streamnb.store.directory import STORED_NAME, ModelDirectory, version_name
from streamnb.store.ledger import Ledger
from streamnb.store.version import PrunedError, Version

_GRACE_SECONDS = 24 * 3600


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
    while True:
        try:
            return _prune(options, Version.open(options.model))
        except PrunedError:  # Another prune has just dropped a version that this one was reading.
            continue


def _prune(options: PruneOptions, newest: Version) -> Pruned:
    directory, listed = newest.directory, newest.directory.versions()
    live = [n for n in listed.published if n <= newest.number and n not in listed.pruned]
    recent = (n for n in live[:-1] if n > newest.number - options.keep_versions)
    versions = (Version(directory, directory.manifest(number)) for number in recent)
    needed, kept = set(newest.files), []
    for version in versions:
        if not _holds_forgotten_data(version.ledger, newest.ledger):
            needed |= version.files
            kept.append(version.number)
    dropped = [number for number in live[:-1] if number not in kept]
    unneeded = _unneeded_files(directory, needed, newest.number)
    if not options.dry_run:
        # Marked first, so that a reader who misses a file can tell why.
        for number in dropped:
            locations.write(directory.path(version_name(number, "pruned")), b"")
        stale_marks = [version_name(n, "newest") for n in listed.marked if n < newest.number]
        for path in (*unneeded, *map(directory.path, stale_marks)):
            locations.remove(path)
        locations.remove_if_empty(*_checkpoint_folders(directory), directory.path("checkpoints"))
    kept.append(newest.number)
    return Pruned(
        directory.location, options.dry_run, kept, dropped, len(unneeded), sum(unneeded.values())
    )


def _holds_forgotten_data(ledger: Ledger, newest: Ledger) -> bool:
    """A batch that was subtracted may still be a term in the version's sum."""
    forgotten = set(newest.entries("forgotten")) - set(ledger.entries("forgotten"))
    both = Ledger([*ledger.batches.values(), *newest.batches.values()])
    return bool(both.overlaps(ledger.entries("learned", "aged out", "replaced"), forgotten))


def _unneeded_files(directory: ModelDirectory, needed: set[str], newest: int) -> dict[str, int]:
    """With their sizes. A file meant for a later version may belong to a writer at work."""
    folders = ("tables", "spellings", "ledger", "versions")
    names = [f"{f}/{name}" for f in folders for name in locations.names_in(directory.path(f))]
    names += locations.names_in(directory.location)
    ours = (n for n in names if STORED_NAME.fullmatch(n) or n.endswith(locations.TEMPORARY_SUFFIX))
    candidates = {
        directory.path(name): STORED_NAME.fullmatch(name) for name in ours if name not in needed
    }
    checkpoints = [
        f"{f}/{name}" for f in _checkpoint_folders(directory) for name in locations.names_in(f)
    ]
    unneeded = {}
    for path, entry in locations.entries([*candidates, *checkpoints]).items():
        match = candidates.get(path)
        is_spent = path not in candidates or (match and int(match[1]) <= newest)
        if entry and (is_spent or time.time() - entry.modified > _GRACE_SECONDS):
            unneeded[path] = entry.size
    return unneeded


def _checkpoint_folders(directory: ModelDirectory) -> list[str]:
    root = directory.path("checkpoints")
    return [f"{root}/{name}" for name in locations.names_in(root)]
