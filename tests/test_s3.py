"""Models, inputs and outputs on S3, against moto."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamnb
from streamnb import locations
from streamnb.errors import StorageError
from tests.days import ROWS_A_DAY, digest_of, grow_model, rows_of, write_day
from tests.s3 import ACCESS_KEY, SECRET_KEY, s3, s3_bucket  # noqa: F401
from tests.support import cli


@pytest.fixture
def bucket(s3_bucket):  # noqa: F811
    return s3_bucket


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(rows):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(rows)), sink, row_group_size=10)
    return sink.getvalue()


def csv(rows):
    return ("id,label,text\n" + "".join(",".join(r.values()) + "\n" for r in rows)).encode()


def put_days(folder, *days):
    for day in days:
        s3().pipe(f"{folder}/day-{day}.jsonl", jsonl(rows_of(day)))
    return folder


def rows_in(url):
    if url.endswith(".jsonl"):
        return [json.loads(line) for line in s3().cat(url).splitlines()]
    return pq.read_table(url.removeprefix("s3://"), filesystem=s3()).to_pylist()


def test_a_model_lives_its_whole_life_on_s3(bucket, tmp_path):
    model, data = f"{bucket}/models/a b", put_days(f"{bucket}/data", 0, 1)
    assert streamnb.train(data, f"{model}/").counts_digest == digest_of(0, 1)
    assert streamnb.update(put_days(data, 2), model).counts_digest == digest_of(0, 1, 2)
    assert not streamnb.update(data, model).published
    local = grow_model(tmp_path / "local", [write_day(tmp_path, 3)])
    assert streamnb.merge(local, model).counts_digest == digest_of(0, 1, 2, 3)
    assert streamnb.rollback(2, model).counts_digest == digest_of(0, 1, 2)
    assert streamnb.forget(f"{data}/day-1.jsonl", model).counts_digest == digest_of(0, 2)
    assert streamnb.prune(model).pruned_versions == [1, 2, 3, 4]
    assert streamnb.verify(model).files == len(s3().glob(f"{model}/**/*.[jp][sa]*"))
    assert streamnb.load(model).predict("b1 b2 b3 b4 b5") == "b"
    assert all(row.word for row in streamnb.words(model=model).words)
    with pytest.raises(streamnb.ModelError, match="was pruned"):
        streamnb.info(model, at=2)

    s3().get(model, str(tmp_path / "copy"), recursive=True)
    assert streamnb.info(tmp_path / "copy").counts_digest == digest_of(0, 2)


@pytest.mark.parametrize("partition_mb", [None, 0.001])
def test_every_format_is_read_whole_or_in_ranges(bucket, tmp_path, partition_mb):
    objects = {
        "a [1] é+.jsonl": jsonl(rows_of(0)),
        "deep/er/b.jsonl.gz": gzip.compress(jsonl(rows_of(1))),
        "c.parquet": parquet(rows_of(2)),
        "d.csv": csv(rows_of(3)),
        "empty.jsonl": b"",
        "_SUCCESS": b"",
        "_temporary/0/part.jsonl": jsonl(rows_of(4)),
    }
    s3().pipe({f"{bucket}/data/{name}": data for name, data in objects.items()})
    s3().call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="data/deep/")
    put_days(f"{bucket}/data-old", 5)
    model = f"{bucket}/model"
    trained = streamnb.train(f"{bucket}/data", model, tune=False, partition_mb=partition_mb)
    assert trained.counts_digest == digest_of(0, 1, 2, 3)
    assert not s3().find(f"{model}/checkpoints")
    assert not streamnb.update(f"{bucket}/data/a [1] é+.jsonl", model).published


@pytest.mark.parametrize(
    ("pattern", "days"),
    [
        ("*/day-1.jsonl", (1,)),
        ("x/*.jsonl", (0, 1)),
        ("**/day-[13].jsonl", (1, 3)),
        ("y*", (2, 3)),
        ("", (0, 1, 2, 3)),
    ],
)
def test_globs_and_whole_buckets_are_listed(bucket, tmp_path, pattern, days):
    put_days(f"{bucket}/x", 0, 1)
    put_days(f"{bucket}/y/z", 2, 3)
    trained = streamnb.train(f"{bucket}/{pattern}", tmp_path / "model", tune=False)
    assert trained.counts_digest == digest_of(*days)


def test_labels_come_from_hive_paths(bucket, tmp_path):
    for label in "abc":
        rows = [{"text": row["text"]} for row in rows_of(0) if row["label"] == label]
        s3().pipe(f"{bucket}/data/label={label}/part.parquet", parquet(rows))
    trained = streamnb.train(f"{bucket}/data", tmp_path / "model", tune=False)
    assert trained.counts_digest == digest_of(0)


def test_a_log_that_grows_moves_and_is_compressed_is_learned_once(bucket, tmp_path):
    logs, model = f"{bucket}/logs", tmp_path / "model"
    s3().pipe(f"{logs}/events.jsonl", jsonl(rows_of(0)))
    streamnb.train(logs, model, tune=False)
    s3().pipe(f"{logs}/events.jsonl", jsonl([*rows_of(0), *rows_of(1)]))
    assert streamnb.update(logs, model).learned == ROWS_A_DAY
    rotated = jsonl([*rows_of(0), *rows_of(1), *rows_of(2)])
    s3().pipe(f"{logs}/events.1.jsonl.gz", gzip.compress(rotated))
    s3().rm(f"{logs}/events.jsonl")
    assert streamnb.update(logs, model).counts_digest == digest_of(0, 1, 2)
    assert not streamnb.update(write_day(tmp_path, 0), model).published


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl", "parts"])
def test_predictions_are_those_of_a_local_run(bucket, tmp_path, name):
    model = grow_model(f"{bucket}/model", [put_days(f"{bucket}/train", 0)])
    inbox, output = put_days(f"{bucket}/inbox", 1, 2), f"{bucket}/{name}"
    local = streamnb.classify([write_day(tmp_path, day) for day in (1, 2)], model).to_pylist()
    for _ in range(2):
        result = streamnb.classify(inbox, model, output, partition_mb=0.0008)
        found = [(row["id"], row["prediction"]) for row in rows_in(output)]
        assert found == [(row["id"], row["prediction"]) for row in local]
    assert not [key for key in s3().find(bucket) if "streamnb-work" in key or "-tmp" in key]
    if name == "parts":
        assert result.scored == 0 and s3().exists(f"{output}/_SUCCESS")


def test_reclassify_and_evaluate_write_to_s3(bucket):
    data, inbox = put_days(f"{bucket}/train", 0), put_days(f"{bucket}/inbox", 1)
    model, runs = grow_model(f"{bucket}/model", [data]), f"{bucket}/runs"
    streamnb.reclassify(inbox, model, runs)
    streamnb.update(put_days(data, 2, 3, 4), model)
    streamnb.reclassify(inbox, model, runs)
    before, after = rows_in(f"{runs}/v000001"), rows_in(f"{runs}/v000002")
    pairs = zip(before, after, strict=True)
    changed = [new["id"] for old, new in pairs if old["prediction"] != new["prediction"]]
    assert [row["id"] for row in rows_in(f"{runs}/changes/v000002.parquet")] == changed != []
    assert "v000002" in s3().cat(f"{runs}/latest.json").decode()

    errors, report = f"{bucket}/errors.jsonl", f"{bucket}/report.html"
    result = streamnb.evaluate(inbox, model, at=1, errors=errors, report=report)
    assert len(rows_in(errors)) == round((1 - result.accuracy) * ROWS_A_DAY) > 0
    assert b"<html" in s3().cat(report)


def test_an_output_inside_any_model_is_refused(bucket, tmp_path):
    day = write_day(tmp_path, 0)
    ours = grow_model(tmp_path / "model", [day])
    grow_model(bucket, [day])
    with pytest.raises(streamnb.OutputError, match="overlaps the model"):
        streamnb.classify(day, ours, f"{bucket}/tables/out.parquet")


def test_damage_is_named(bucket, tmp_path):
    model = grow_model(f"{bucket}/model", [write_day(tmp_path, 0)])
    (table,) = s3().find(f"{model}/tables")
    s3().pipe(table, s3().cat(table)[:-1] + b"0")
    with pytest.raises(streamnb.ModelError, match=f"s3://{table} fails its checksum"):
        streamnb.verify(model)
    s3().rm(table)
    with pytest.raises(streamnb.ModelError, match=f"s3://{table} is missing"):
        streamnb.load(model)


def test_what_is_not_there_is_named(bucket, tmp_path):
    with pytest.raises(streamnb.InputError, match=f"{bucket}/nothing"):
        streamnb.train(f"{bucket}/nothing", tmp_path / "model")
    with pytest.raises(streamnb.StreamnbError, match=f"{bucket}-not/data"):
        streamnb.train(f"{bucket}-not/data", tmp_path / "model")
    with pytest.raises(streamnb.ModelError, match=f"no model at {bucket}/model"):
        streamnb.info(f"{bucket}/model")
    with pytest.raises(StorageError, match=f"{bucket}-not/model"):
        streamnb.train(write_day(tmp_path, 0), f"{bucket}-not/model")


def test_credentials_are_neither_stored_nor_printed(bucket):
    data, model = put_days(f"{bucket}/data", 0), f"{bucket}/model"
    runs = [
        cli("train", data, "--model", model, "--json"),
        cli("classify", data, "--model", model, "--output", f"{bucket}/out"),
        cli("info", "--model", model.replace("://", f"://{ACCESS_KEY}:{SECRET_KEY}@")),
    ]
    assert [run.returncode for run in runs] == [0, 0, 2], runs
    assert "must not carry credentials" in runs[-1].stderr
    printed = "".join(run.stdout + run.stderr for run in runs).encode()
    for content in (printed, *s3().cat(bucket, recursive=True, on_error="omit").values()):
        assert ACCESS_KEY.encode() not in content and SECRET_KEY.encode() not in content


@pytest.mark.parametrize(
    "use",
    [
        lambda url, day, model: streamnb.update(url, model),
        lambda url, day, model: streamnb.update(day, model, check=url),
        lambda url, day, model: streamnb.update(day, model, bad_rows=url),
        lambda url, day, model: streamnb.forget(url, model),
        lambda url, day, model: streamnb.merge(url, model),
        lambda url, day, model: streamnb.classify(day, model, url),
        lambda url, day, model: streamnb.evaluate(day, model, errors=url),
        lambda url, day, model: streamnb.explain("1", model, from_=url),
    ],
)
def test_a_url_with_credentials_is_refused_without_repeating_them(bucket, tmp_path, use):
    model = grow_model(tmp_path / "model", [write_day(tmp_path, 0)])
    url = bucket.replace("://", f"://{ACCESS_KEY}:{SECRET_KEY}/+@") + "/file.jsonl"
    with pytest.raises(streamnb.UsageError, match="credentials") as raised:
        use(url, write_day(tmp_path, 1), model)
    assert SECRET_KEY not in str(raised.value)
    assert streamnb.info(model).version == 1


@pytest.mark.parametrize("lands", [False, True])
def test_a_failure_at_any_request_leaves_the_old_or_the_new_version(
    bucket, tmp_path, monkeypatch, lands
):
    """`lands`: the object is written, and only the reply is lost."""
    model = grow_model(f"{bucket}/model", [write_day(tmp_path, 0)])
    system, _ = locations.filesystem(model)
    put, requests = system.pipe_file, []

    def unreliable_put(path, data, **options):
        requests.append(path)
        fails = len(requests) == day
        if lands or not fails:
            put(path, data, **options)
        if fails:
            raise ConnectionResetError("Connection reset by peer")

    monkeypatch.setattr(system, "pipe_file", unreliable_put)
    for day in range(1, 8):
        requests.clear()
        source = write_day(tmp_path, day)
        try:
            streamnb.update(source, model)
        except StorageError as error:
            assert "Connection reset" in str(error)
            assert streamnb.info(model).counts_digest == digest_of(*range(day))
            streamnb.update(source, model)
        assert len(requests) >= day
        info = streamnb.info(model)
        assert (info.version, info.counts_digest) == (day + 1, digest_of(*range(day + 1)))
    streamnb.verify(model)


def test_a_store_that_ignores_conditional_writes_is_refused(bucket, tmp_path, monkeypatch):
    system, _ = locations.filesystem(bucket)
    put = system.pipe_file
    monkeypatch.setattr(system, "pipe_file", lambda path, data, **_: put(path, data))
    with pytest.raises(StorageError, match="without conditional writes"):
        streamnb.train(write_day(tmp_path, 0), f"{bucket}/model")
    assert s3().find(bucket) == []
