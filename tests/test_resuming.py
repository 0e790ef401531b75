"""A job that is killed picks up from its finished work, and leaves nothing behind."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import streamnb
from tests.support import COMMAND, ROOT, write_rows
from tests.tickets import during_job, read_rows, tickets

JOBS = ["train", "update", "out.parquet", "out.jsonl", "out"]
IS_LONG = os.environ.get("STREAMNB_LONG_TESTS") == "1"

# The real command, which sends itself a signal when 80% of the work is done.
_DOOMED = """
import contextlib, os, sys, time
from streamnb import cli, progress

@contextlib.contextmanager
def display(doing, total):
    done = []
    def report(n_bytes):
        done.append(n_bytes)
        if sum(done[:-1]) < 0.8 * total <= sum(done):
            os.kill(os.getpid(), number)
            time.sleep(0.3)
    yield report

number, progress.log_lines = int(sys.argv.pop(1)), display
cli.main()
"""


class Job:
    def __init__(self, folder, kind):
        self.data, self.model, self.kind = folder / "data", folder / "work/model", kind
        self.output = folder / "work" / kind
        self.command = kind if kind in ("train", "update") else "classify"
        self.options = {"model": self.model, "workers": 1, "partition_mb": 0.005}
        write_rows(self.data / "a.jsonl", tickets(900))
        write_rows(self.data / "b.jsonl", tickets(900, 900))
        if kind != "train":
            streamnb.train(write_rows(folder / "first.jsonl", tickets(100, 5000)), self.model)
        if self.command == "classify":
            self.options["output"] = self.output

    def run(self, **options):
        """Returns how many bytes it had to read."""
        with during_job() as totals:
            getattr(streamnb, self.command)(self.data, **self.options | options)
        return sum(totals[:1])

    def kill(self, number):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]
        command = [sys.executable, "-c", _DOOMED, str(int(number)), self.command, self.data, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def interrupt(self):
        def press_control_c():
            raise KeyboardInterrupt

        with during_job(press_control_c, 0.8), pytest.raises(KeyboardInterrupt):
            getattr(streamnb, self.command)(self.data, **self.options)

    def result(self):
        if self.command != "classify":
            model = streamnb.load(self.model)
            return streamnb.info(self.model).counts_digest, model.settings, model.words(top=50)
        varying = {"source": None, "model_id": None}
        return [row | varying for row in read_rows(self.output)]

    def leftovers(self):
        found = self.model.parent.rglob("*")
        return [path for path in found if path.name[0] == "." or "checkpoint" in path.name]


SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
@pytest.mark.parametrize("kind", JOBS if IS_LONG else ["train", "update", "out.parquet", "out"])
def test_a_killed_job_resumes_with_the_same_result(tmp_path, kind, number):
    job, undisturbed = Job(tmp_path / "killed", kind), Job(tmp_path / "whole", kind)
    done = job.kill(number)
    assert done.returncode == (-number if number == signal.SIGKILL else 130), done.stderr
    assert "Traceback" not in done.stderr
    assert not (job.output / "_SUCCESS" if kind == "out" else job.output).exists()
    # An empty temporary file is spared for a second, in case its writer is about to lock it.
    for path in job.leftovers():
        os.utime(path, (1, 1))
    assert 0 < job.run() <= 0.3 * undisturbed.run()
    assert job.result() == undisturbed.result()
    assert not job.leftovers()


@pytest.mark.parametrize("change", ["inputs", "options"])
@pytest.mark.parametrize("kind", JOBS)
def test_work_on_other_inputs_or_options_is_not_resumed(tmp_path, kind, change):
    job, undisturbed = Job(tmp_path / "killed", kind), Job(tmp_path / "whole", kind)
    job.interrupt()
    options = {}
    if change == "inputs":  # To other words, at the same size.
        for path in (job.data / "a.jsonl", undisturbed.data / "a.jsonl"):
            path.write_text(path.read_text().replace("refund", "parcel"))
    else:
        options = {"where": ["label=bug"]} | ({"overwrite": True} if kind == "out" else {})
    job.run(**options)
    undisturbed.run(**options)
    results = job.result(), undisturbed.result()
    if kind == "out":  # Parts that are scored again come last.
        results = [sorted(rows, key=lambda row: row["id"]) for rows in results]
    assert results[0] == results[1]
    assert not job.leftovers()


@pytest.mark.parametrize("kind", ["train", "out.jsonl"])
def test_a_damaged_checkpoint_is_redone(tmp_path, kind):
    job, undisturbed = Job(tmp_path / "killed", kind), Job(tmp_path / "whole", kind)
    job.interrupt()
    checkpoints = list(job.model.parent.rglob("*.checkpoint"))
    assert checkpoints
    for path in checkpoints:
        path.write_bytes(path.read_bytes()[:-20])
    job.run()
    undisturbed.run()
    assert job.result() == undisturbed.result()


def test_an_update_that_finds_nothing_new_drops_a_killed_runs_checkpoints(tmp_path):
    job = Job(tmp_path, "update")
    job.interrupt()
    streamnb.update(write_rows(tmp_path / "other.jsonl", tickets(10, 9000)), job.model)
    # They outlast an update on other files, and a kill just after publishing would leave them.
    shutil.copytree(job.model / "checkpoints", tmp_path / "saved")
    job.run()
    shutil.copytree(tmp_path / "saved", job.model / "checkpoints")
    assert job.run() == 0
    assert not job.leftovers()


@pytest.mark.parametrize("command", ["classify", "update"])
def test_a_job_that_waits_for_input_can_be_stopped(tmp_path, command):
    streamnb.train(write_rows(tmp_path / "first.jsonl", tickets(20)), tmp_path / "model")
    arguments = [command, "-", "--model", "model", *["--batch=b"] * (command == "update")]
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"\n" * 2**20)  # More than a pipe holds, so the job is reading.
        process.stdin.flush()
        process.terminate()
        assert process.wait(60) == 130


@pytest.mark.skipif(not IS_LONG, reason="compiles every kernel")
def test_a_read_only_install_works(tmp_path):
    shutil.copytree(ROOT / "streamnb", tmp_path / "site/streamnb")
    # Permissions do not bind root, so files stand where the caches would be made.
    for package in list((tmp_path / "site").rglob("__init__.py")):
        shutil.rmtree(package.parent / "__pycache__", ignore_errors=True)
        (package.parent / "__pycache__").touch()
    environment = {"PYTHONPATH": str(tmp_path / "site"), "HOME": os.devnull}
    write_rows(tmp_path / "in.jsonl", tickets(20))
    script = (
        "import streamnb; streamnb.train('in.jsonl', 'm'); "
        "print(streamnb.classify('in.jsonl', 'm', 'out').documents, streamnb.__file__)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed == f"20 {tmp_path}/site/streamnb/__init__.py\n"
    assert not list(tmp_path.rglob("*.nbi"))
