"""Plan the training of a corpus that is only listed, up to the graph that Dask is handed."""

import sys
from typing import Any, NoReturn
from unittest import mock

import fsspec

from benchmarks.operations.bench import Bench, Figure, Figures, OperationError, timed

_FILE_BYTES = 10**7


def plan(bench: Bench) -> Figures:
    n_files = bench.scaled(100_000, least=10)
    run = timed([sys.executable, "-m", __name__, n_files, bench.fresh("model")])
    if not run.stdout:
        raise OperationError("train built no graph")
    size = f"{n_files * _FILE_BYTES / 1e9:,.0f} GB in {n_files:,} files"
    yield Figure(f"plan {size}, as {int(run.stdout):,} tasks", run)


class _Listed(fsspec.AbstractFileSystem):
    """`listed://N` is a directory of N Parquet files, which cannot be opened."""

    protocol = "listed"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "directory", "size": 0}

    def find(self, path: str, **_: Any) -> dict[str, dict[str, Any]]:
        n_files = int(path)
        # Sizes differ, as real files' do. Files of one size would be read, to look for copies.
        sizes = {
            f"{path}/part-{n:06}.parquet": _FILE_BYTES + n - n_files // 2 for n in range(n_files)
        }
        return {name: {"type": "file", "size": size, "mtime": 1} for name, size in sizes.items()}


def _stop_at_graph(tasks: dict[Any, Any], *_: Any, **__: Any) -> NoReturn:
    if not any(name.startswith("streamnb_merge") for name, _ in tasks):
        sys.exit("Dask was handed another graph before the one that counts.")
    print(len(tasks))
    sys.exit()


if __name__ == "__main__":
    import streamnb

    fsspec.register_implementation("listed", _Listed)
    with mock.patch("dask.threaded.get", _stop_at_graph):
        streamnb.train(f"listed://{sys.argv[1]}", sys.argv[2])
