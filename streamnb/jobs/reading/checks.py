"""Make sure that workers see the input files, and that these stay as they were listed."""

import contextlib
from collections.abc import Iterator, Sequence

from streamnb import locations
from streamnb.errors import ClusterError, InputError, some
from streamnb.execution.runner import Runner
from streamnb.sources.files import InputFile
from streamnb.sources.peeking import peek

_FILES_CHECKED_ON_WORKERS = 20


def check_visible(runner: Runner, paths: Sequence[str]) -> None:
    sample = paths[:: max(len(paths) // _FILES_CHECKED_ON_WORKERS, 1)]
    if blind := runner.blind_workers([*sample, *paths[-1:]]):
        lacking = some(f"{worker} lacks {file}" for worker, file in blind.items())
        raise ClusterError(
            f"Some workers cannot see the files: {lacking}. "
            "Use a shared file system or an object store."
        )


def check_unchanged(files: Sequence[InputFile], heads: dict[str, str]) -> None:
    """A log may have grown while it was read, since only its listed length was."""
    now = locations.entries(file.path for file in files)
    for file in files:
        entry = now[file.path]
        if entry and entry.stamp == file.stamp:
            continue
        is_longer = entry and _may_grow(file) and entry.size > file.size
        if not (is_longer and heads.get(file.path) in peek(file, False).heads):
            raise InputError(f"{file.path} changed while it was being read. Run again.")


@contextlib.contextmanager
def watching(files: Sequence[InputFile]) -> Iterator[None]:
    """Fail at the end of the block if a file changed, other than by growing as a log does."""
    files = [file for file in files if file.size]
    # An object in a store is replaced, never appended to, so it is not worth a request.
    logs = (file for file in files if _may_grow(file) and locations.is_local(file.path))
    heads = {file.path: head for file in logs for head in peek(file, False).heads[-1:]}
    yield
    check_unchanged(files, heads)


def _may_grow(file: InputFile) -> bool:
    return file.format == "jsonl" and file.is_plain
