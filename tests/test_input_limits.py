"""Very large input under a memory cap, through the real command."""

import gzip
import json
import os
import resource
import sys

import pytest

from tests.reading import written
from tests.support import cli

pytestmark = [
    pytest.mark.skipif(os.environ.get("STREAMNB_LONG_TESTS") != "1", reason="a long test"),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap"),
]

CAP_BYTES = 2 * 10**9


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))

    return cli(*arguments, "--workers", 2, preexec_fn=cap)


def test_a_document_of_100_megabytes_is_learned_and_labelled(tmp_path):
    rows = [{"label": "a", "text": "some café words 😀 " * 4_600_000}, {"label": "b", "text": "x"}]
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    path, model = written(tmp_path / "a.jsonl", lines), tmp_path / "model"
    trained = capped("train", path, "--model", model)
    assert trained.returncode == 0, trained.stderr
    labelled = capped("classify", path, "--model", model, "--output", "-")
    assert labelled.returncode == 0, labelled.stderr
    found = [json.loads(line) for line in labelled.stdout.splitlines()]
    assert [row["known_features"] for row in found] == [4 * 4_600_000, 1]
    path.unlink()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_line_of_five_gigabytes_is_refused(tmp_path, name):
    start = b'{"text": "a'
    if name.endswith(".gz"):
        path = written(tmp_path / name, gzip.compress(start) + gzip.compress(b"a" * 10**7) * 500)
    else:
        os.truncate(path := written(tmp_path / name, start), 5 * 10**9)
    done = capped("train", path, "--model", tmp_path / "model")
    path.unlink()
    assert done.returncode == 1
    assert "longer than the limit of 256 MiB" in done.stderr
    assert not (tmp_path / "model").exists()
