"""The files in pipelines/ and configs/, run as they are committed, on the sample."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

import streamnb
from tests.support import ROOT, write_rows

SAMPLE = ROOT / "streamnb" / "sample"
MODEL = "models/tickets"
INSTALLED_AT = "/srv/streamnb"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


needs_slurm = pytest.mark.skipif(
    not (os.environ.get("STREAMNB_SLURM_TESTS") and shutil.which("sbatch")),
    reason="submits jobs: set STREAMNB_SLURM_TESTS=1 where a one-node Slurm is running",
)


def tickets(name):
    return [json.loads(line) for line in (SAMPLE / f"{name}.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A working directory laid out as docs/operating.md says."""
    for folder in ("pipelines", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    for part in range(9):
        write_rows(tmp_path / f"data/labelled/{part}.jsonl", tickets("train")[part::9])
    write_rows(tmp_path / "data/holdout/all.jsonl", tickets("holdout"))
    write_rows(tmp_path / "data/documents/inbox.jsonl", tickets("inbox"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


def shell(command, status=0, **variables):
    done = subprocess.run(
        command, shell=True, capture_output=True, text=True, env=os.environ | variables, timeout=600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def steps(output):
    results = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return {result["step"]: result for result in results}


def pipeline(name, status=0):
    return shell(f"python pipelines/{name}.py configs/{name}.toml", status)


def assert_has_the_counts_of_one_training():
    whole = streamnb.train("data/labelled", "whole", tune=False)
    assert streamnb.info(MODEL).counts_digest == whole.counts_digest


def test_the_batch_job_runs_on_a_cluster_and_a_second_run_does_nothing():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"scheduler_file": "scheduler.json"},
    ) as cluster:
        first = steps(pipeline("cluster_batch").stdout)
        assert cluster.scheduler.n_tasks > 0
        second = steps(pipeline("cluster_batch").stdout)
    assert_has_the_counts_of_one_training()
    assert first["evaluate"]["documents"] == 30
    assert pq.read_table("predictions/batch").num_rows == first["classify"]["scored"] == 8
    assert (second["train"]["published"], second["classify"]["scored"]) == (False, 0)


def test_the_update_job_learns_a_good_day_stops_at_a_bad_one_and_prunes(site):
    streamnb.train("data/labelled", MODEL)
    for version in range(2, 15):
        streamnb.tune(model=MODEL, alpha=version / 20)
    write_rows(site / "data/labelled/monday.jsonl", tickets("new"))
    monday = steps(pipeline("incremental_update").stdout)
    assert (monday["update"]["version"], monday["update"]["learned"]) == (15, 33)
    assert monday["update"]["check"]["after"] > monday["update"]["check"]["before"]
    assert monday["prune"]["pruned_versions"] == [1]

    mislabelled = [row | {"label": "bug"} for row in tickets("train") if row["label"] != "bug"]
    write_rows(site / "data/labelled/tuesday.jsonl", mislabelled * 20)
    tuesday = pipeline("incremental_update", status=3)
    assert "tuesday.jsonl" in tuesday.stderr
    assert "Traceback" not in tuesday.stderr
    assert streamnb.info(MODEL).version == 15

    streamnb.forget("data/labelled/tuesday.jsonl", MODEL)
    wednesday = steps(pipeline("incremental_update").stdout)
    assert (wednesday["update"]["published"], wednesday["update"]["documents"]) == (False, 123)


def test_the_reclassify_job_lists_the_labels_that_an_update_changed():
    streamnb.train("data/labelled", MODEL)
    assert steps(pipeline("scheduled_reclassify").stdout)["reclassify"]["scored"] == 8
    streamnb.update(SAMPLE / "new.jsonl", MODEL)
    result = steps(pipeline("scheduled_reclassify").stdout)["reclassify"]
    changes = pq.read_table(result["changes_file"], columns=["id", "prediction"])
    assert changes.to_pylist() == [{"id": "T405", "prediction": "account"}]


def test_a_pipeline_names_a_misspelt_key_and_exits_with_2():
    Path("configs/incremental_update.toml").write_text("[prune]\nkeep_version = 3\n")
    assert "Did you mean 'keep_versions'?" in pipeline("incremental_update", status=2).stderr


def test_the_commands_of_the_crontab_run(site):
    streamnb.train("data/labelled", MODEL)
    for line in Path("pipelines/cron/crontab").read_text().splitlines():
        if line and not line.startswith("#"):
            command = line.split(maxsplit=5)[5].replace(INSTALLED_AT, shlex.quote(str(site)))
            shell(f"cd / && {command}", PATH="/usr/bin:/bin")
    assert list(steps(Path("update.log").read_text())) == ["update", "prune"]
    assert steps(Path("reclassify.log").read_text())["reclassify"]["scored"] == 8


@needs("crontab")
def test_cron_accepts_the_crontab():
    # Elsewhere -n means something else, and installs the file.
    usage = subprocess.run(["crontab", "-h"], capture_output=True, text=True, input="")
    if "dry run" not in usage.stdout + usage.stderr:
        pytest.skip("this crontab cannot check a file without installing it")
    shell("crontab -n pipelines/cron/crontab")


@needs("systemd-analyze")
def test_systemd_accepts_the_units(site):
    service = Path("pipelines/systemd/streamnb@.service")
    service.write_text(service.read_text().replace(INSTALLED_AT, str(site)))
    done = shell("systemd-analyze verify pipelines/systemd/*")
    assert "streamnb" not in done.stderr  # A misspelt key is only a warning.


def test_the_service_that_each_timer_names_runs(site):
    def setting(path, section, key):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(path)
        return unit[section][key]

    streamnb.train("data/labelled", MODEL)
    command = setting("pipelines/systemd/streamnb@.service", "Service", "ExecStart")
    command = command.replace(INSTALLED_AT, shlex.quote(str(site)))
    ran = set()
    for timer in Path("pipelines/systemd").glob("*.timer"):
        name = setting(timer, "Timer", "Unit").removeprefix("streamnb@").removesuffix(".service")
        ran |= steps(shell(command.replace("%i", name)).stdout).keys()
    assert ran == {"update", "prune", "reclassify"}


@pytest.mark.parametrize("tasks", [(0, 1), (1, 2)])
def test_the_job_array_may_count_from_0_or_1_and_merge_waits_for_every_shard(tasks, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    shell("sh pipelines/slurm/shard.sbatch 2", SLURM_ARRAY_TASK_ID=str(tasks[0]))
    assert "missing" in shell("sh pipelines/slurm/merge.sbatch 2", status=1).stderr
    shell("sh pipelines/slurm/shard.sbatch 2", SLURM_ARRAY_TASK_ID=str(tasks[1]))
    shell("sh pipelines/slurm/merge.sbatch 2")
    shutil.rmtree("shards")
    assert streamnb.verify(MODEL).versions == 1
    assert_has_the_counts_of_one_training()


@needs_slurm
def test_slurm_runs_the_job_array():
    shell("sh pipelines/slurm/submit_array.sh 3 --wait --cpus-per-task=1 --mem=1G")
    assert_has_the_counts_of_one_training()


@needs_slurm
def test_slurm_runs_the_batch_job_on_dask_jobqueue():
    workers = Path("configs/slurm_workers.toml")
    text = workers.read_text()
    smaller = {"jobs = 4": "jobs = 2", "cores = 8": "cores = 1", "16GiB": "2GiB", "ib0": "lo"}
    for committed, small in smaller.items():
        text = text.replace(committed, small)
    workers.write_text(text)
    shell("sbatch --wait --output=driver.log pipelines/slurm/dask.sbatch")
    assert steps(Path("driver.log").read_text())["classify"]["scored"] == 8
    assert_has_the_counts_of_one_training()
