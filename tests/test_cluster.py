"""Jobs on a real `dask scheduler` and two `dask worker` processes."""

import gzip
import os
import pickle
import socket
import subprocess
import sys
import time

import dask
import fsspec
import pyarrow.parquet as pq
import pytest
from distributed import Client

import streamnb
from streamnb.errors import ClusterError, InputError
from streamnb.execution.cluster import Cluster
from tests.s3 import s3, s3_bucket  # noqa: F401
from tests.support import ROOT, cli_json, write_rows
from tests.tickets import during_job, read_rows, tickets

SMALL_PARTS = {"partition_mb": 0.01}
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Processes:
    def __init__(self, folder):
        self.folder, self.file, self.workers = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0")

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(self.folder)}
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen([*command, *_LOOPBACK], stderr=log, env=environment)

    def start_workers(self):
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", "--nthreads", "1", "--no-nanny"))

    def kill_a_worker(self):
        self.workers[0].kill()
        self.workers.pop(0).wait()

    def close(self):
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    processes = Processes(tmp_path_factory.mktemp("cluster"))
    yield processes
    processes.close()


@pytest.fixture
def client(processes):
    processes.start_workers()
    deadline = time.monotonic() + 120
    while not processes.file.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert processes.file.exists()
    with Client(scheduler_file=str(processes.file), set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_rows(folder / "a.jsonl", tickets(1500))
    write_rows(folder / "b.parquet", tickets(1500, 1500), row_group_size=200)
    return folder


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    """Trained on threads."""
    path = tmp_path_factory.mktemp("threads") / "model"
    streamnb.train(data, path)
    return path


def learned(model):
    return streamnb.info(model).counts_digest, streamnb.load(model).settings


def test_the_command_takes_a_scheduler_file_or_an_address(client, processes, data, model, tmp_path):
    cli_json("train", data, "--model", tmp_path / "m", "--scheduler", processes.file)
    assert learned(tmp_path / "m") == learned(model)
    streamnb.classify(data, model, tmp_path / "out.parquet", scheduler=client.scheduler.address)
    assert read_rows(tmp_path / "out.parquet") == streamnb.classify(data, model).to_pylist()


def test_every_job_gives_what_threads_give(client, data, tmp_path):
    def play(folder, **where):
        model, where = folder / "model", where | SMALL_PARTS
        with during_job() as totals:
            streamnb.train(data / "a.jsonl", model, **where)
            streamnb.reclassify(data, model, folder / "runs", **where)
            streamnb.update(data, model, **where)
            moves = streamnb.reclassify(data, model, folder / "runs", **where).moves
            accuracy = streamnb.evaluate(data, model, **where).accuracy
            streamnb.tune(data, model, **where)
            streamnb.forget(data / "b.parquet", model, **where)
        return learned(model), moves, accuracy, read_rows(folder / "runs/v000002"), totals

    assert play(tmp_path / "cluster", scheduler=client) == play(tmp_path / "threads")


def test_only_counts_and_rows_reach_the_driver(client, tmp_path, monkeypatch):
    rows = [{**row, "text": row["text"] + " padding" * 300} for row in tickets(50)] * 20
    source, arrived = write_rows(tmp_path / "in.jsonl", rows), []
    compute, each = Cluster.compute, Cluster.each

    def noting(result):
        arrived.append(pickle.dumps(result))
        return result

    monkeypatch.setattr(Cluster, "compute", lambda *given: noting(compute(*given)))
    monkeypatch.setattr(
        Cluster, "each", lambda *given: each(*given[:3], lambda r: given[3](noting(r)))
    )
    job = {"inputs": source, "model": tmp_path / "m", "scheduler": client, "partition_mb": 0.5}
    for run, most_bytes in [
        (lambda: streamnb.train(**job), 100_000),
        (lambda: streamnb.classify(**job, output=tmp_path / "out.parquet"), 80_000),
        (lambda: streamnb.classify(**job, output=tmp_path / "out", keep=["text"]), 5_000),
    ]:
        arrived.clear()
        run()
        assert 0 < sum(map(len, arrived)) < most_bytes < source.stat().st_size / 5
        assert b"padding padding" not in b"".join(arrived)


def test_each_worker_loads_a_model_once(client, data, tmp_path):
    def count_loads(dask_worker):
        read, dask_worker.loads = streamnb.Model._read_table, []
        streamnb.Model._read_table = lambda self: dask_worker.loads.append(self.id) or read(self)

    streamnb.train(data, tmp_path / "m", tune=False)
    client.run(count_loads)
    for name in ("out", "out.parquet"):
        streamnb.classify(data, tmp_path / "m", tmp_path / name, scheduler=client, **SMALL_PARTS)
    assert list(client.run(lambda dask_worker: len(dask_worker.loads)).values()) == [1, 1]


def test_a_worker_with_another_version_is_named(client, data, tmp_path):
    def set_version(version):
        streamnb.__version__ = version

    odd = min(client.nthreads())
    client.run(set_version, "0.0.1", workers=[odd])
    try:
        with pytest.raises(ClusterError, match=f"{odd} has 0.0.1"):
            streamnb.train(data, tmp_path / "m", scheduler=client)
    finally:
        client.run(set_version, streamnb.__version__)
    assert not os.listdir(tmp_path)


def test_workers_that_cannot_see_the_files_are_named(client, data, model, tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"  # The driver's alone.
    memory.pipe(f"{root}/in.jsonl", (data / "a.jsonl").read_bytes())
    with pytest.raises(ClusterError, match=f"{min(client.nthreads())} lacks .*in.jsonl"):
        streamnb.train(f"{root}/in.jsonl", tmp_path / "m", scheduler=client)
    with pytest.raises(ClusterError, match="cannot see"):
        streamnb.classify(data, model, f"{root}/out", scheduler=client)
    assert not memory.find(f"{root}/out")


def test_a_file_that_only_the_driver_sees_is_written_and_resumed(client, data, model, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    memory, output = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/out.parquet"
    with during_job(interrupt, 0.8) as whole, pytest.raises(KeyboardInterrupt):
        streamnb.classify(data, model, output, scheduler=client, **SMALL_PARTS)
    with during_job() as rest:
        streamnb.classify(data, model, output, scheduler=client, **SMALL_PARTS)
    assert rest[0] <= 0.2 * whole[0]
    rows = pq.read_table(memory.open(output)).to_pylist()
    assert rows == streamnb.classify(data, model).to_pylist()
    assert len(memory.find(f"memory://{tmp_path.name}")) == 1


def test_rows_too_many_for_a_worker_to_hold_still_arrive(client, data, model, tmp_path):
    def set_limit(limit):
        from streamnb.jobs.labelling import streaming

        limit, streaming.MOST_HELD_BYTES = streaming.MOST_HELD_BYTES, limit
        return limit

    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress((data / "a.jsonl").read_bytes()))
    job = {"inputs": [tmp_path / "a.jsonl.gz", data], "model": model, **SMALL_PARTS}
    usual = max(client.run(set_limit, 30_000).values())
    try:
        assert streamnb.classify(**job, scheduler=client) == streamnb.classify(**job)
    finally:
        client.run(set_limit, usual)


def test_a_bad_row_stops_the_workers_and_leaves_nothing(client, data, model, tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "a", "label": "b"}\nbroken\n')
    job = {"inputs": [data / "a.jsonl", tmp_path / "bad.jsonl"], "scheduler": client, **SMALL_PARTS}
    with pytest.raises(InputError, match=r"bad\.jsonl line 2"):
        streamnb.train(**job, model=tmp_path / "m")
    for name in ("out", "out.jsonl"):
        with pytest.raises(InputError, match=r"bad\.jsonl line 2"):
            streamnb.classify(**job, model=model, output=tmp_path / name)
    assert os.listdir(tmp_path) == ["bad.jsonl"]


def test_data_model_and_output_may_be_on_s3(client, data, model, s3_bucket):  # noqa: F811
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    client.run(lambda: os.environ.update(settings, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1"))
    s3().put(f"{data}/", f"{s3_bucket}/in/", recursive=True)
    job = {"inputs": f"{s3_bucket}/in", "model": f"{s3_bucket}/model", "scheduler": client}
    streamnb.train(**job, **SMALL_PARTS)
    assert learned(job["model"]) == learned(model)
    expected = streamnb.classify(data, model).drop(["source"]).to_pylist()
    for name in ("out", "out.parquet"):
        streamnb.classify(**job, output=f"{s3_bucket}/{name}", partition_mb=0.05)
        table = pq.read_table(f"{s3_bucket[5:]}/{name}", filesystem=s3())
        assert table.drop(["source"]).to_pylist() == expected
    assert streamnb.classify(**job, output=f"{s3_bucket}/out").scored == 0
    assert not [name for name in s3().find(s3_bucket) if "checkpoint" in name]


@pytest.mark.parametrize("job", ["train", "out", "out.parquet"])
def test_a_worker_killed_mid_job_changes_nothing(client, processes, data, model, tmp_path, job):
    options = {"scheduler": client, "partition_mb": 0.003}
    with during_job(processes.kill_a_worker, share=0.3):
        if job == "train":
            streamnb.train(data, tmp_path / "m", **options)
            assert learned(tmp_path / "m") == learned(model)
        else:
            streamnb.classify(data, model, tmp_path / job, **options)
            assert read_rows(tmp_path / job) == streamnb.classify(data, model).to_pylist()


def test_a_lost_scheduler_is_a_clear_error_and_the_job_resumes(
    client, processes, data, model, tmp_path
):
    job = {"inputs": data, "model": model, "output": tmp_path / "out", "partition_mb": 0.002}
    impatient = Client(client.scheduler.address, timeout=4, set_as_default=False)
    with during_job(processes.scheduler.kill, 0.2), pytest.raises(ClusterError, match="Lost"):
        streamnb.classify(**job, scheduler=impatient)
    impatient.close()
    processes.close()
    assert streamnb.classify(**job).scored < 3000
    assert read_rows(tmp_path / "out") == streamnb.classify(data, model).to_pylist()


@pytest.mark.parametrize("content", [None, "", "{}", '{"address": null}'])
def test_a_wrong_scheduler_file_is_named(data, tmp_path, content):
    if content is not None:
        (tmp_path / "wrong.json").write_text(content)
    with pytest.raises(ClusterError, match=r"wrong\.json"):
        streamnb.train(data, tmp_path / "m", scheduler=tmp_path / "wrong.json")


def test_a_scheduler_that_does_not_answer_is_named(data, tmp_path):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"Cannot reach the scheduler {address}"):
            streamnb.train(data, tmp_path / "m", scheduler=address)
