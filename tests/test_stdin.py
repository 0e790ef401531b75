"""`classify -` as a filter in a pipeline."""

import contextlib
import json
import os
import select
import subprocess

import pytest

import streamnb
from tests.support import COMMAND, cli, labelled, write_rows

PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stdin")
    rows = labelled(("a", "café café y"), ("b", "y z"), ("b", "z"))
    streamnb.train(write_rows(folder / "a.jsonl", rows), model=folder / "model")
    return folder / "model"


@contextlib.contextmanager
def filtering(model, *options, stdin=subprocess.PIPE):
    command = [*COMMAND, "classify", "-", "--model", str(model), "--output", "-", *options]
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(process):
    assert select.select([process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
    return json.loads(process.stdout.readline())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_each_line_is_answered_before_the_next_is_sent(model, encoding):
    reading_end, writing_end = os.pipe()
    os.set_blocking(reading_end, False)  # As Node.js leaves it.
    with filtering(model, "--encoding", encoding, stdin=reading_end) as process:
        os.close(reading_end)
        for number, (text, label) in enumerate([("café", "a"), ("z", "b"), ("café", "a")]):
            os.write(writing_end, f'{{"id": {number}, "text": "{text}"}}\n'.encode(encoding))
            row = answer(process)
            assert (row["id"], row["prediction"]) == (number, label)
        os.close(writing_end)
        assert process.wait(PATIENCE_SECONDS) == 0


def test_a_closed_pipe_ends_the_command_quietly(model):
    with filtering(model) as process:
        process.stdin.write(b'{"text": "z"}\n')
        answer(process)
        process.stdout.close()
        process.stdin.write(b'{"text": "z"}\n')
        assert process.wait(PATIENCE_SECONDS) == 0
        assert set(process.stderr.read().splitlines()) <= {
            b"Compiling kernels for this machine. Each is compiled once, when first needed."
        }


def test_a_flood_keeps_its_order_and_names_its_bad_lines(model):
    lines = [json.dumps({"id": number, "text": "z " * 20}) for number in range(40_000)]
    lines[30_000] = "broken"
    done = cli("classify", "-", "--model", model, "--on-bad-row", "skip", input="\n".join(lines))
    ids = [json.loads(line)["id"] for line in done.stdout.splitlines()]
    assert ids == [number for number in range(40_000) if number != 30_000]
    assert "stdin line 30001: not valid JSON" in done.stderr


def test_a_wrong_field_name_stops_a_stream_at_once(model):
    with filtering(model) as process:
        process.stdin.write(b'{"body": "z"}\n')
        assert process.wait(PATIENCE_SECONDS) == 1
        assert b"stdin: no field 'text' (found: body)" in process.stderr.read()
