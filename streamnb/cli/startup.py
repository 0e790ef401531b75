"""Settings for a process that is the command's alone. A Python caller's is left as it is."""

import gc
import io
import os
import sys


class _Unneeded:
    """pyarrow and numba import these only to see if they are there, which takes half a second."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"The streamnb command does not use {name}", name=name)


def start_lean() -> None:
    sys.meta_path.insert(0, _Unneeded())
    # Arrow's allocator would reserve a gigabyte at once, which a `ulimit` counts as used.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "3000")  # Or it keeps faulting pages back in.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, with no faults.
    bytes(31 * 2**20)
    gc.set_threshold(200_000, 20, 100)  # Imports make many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
