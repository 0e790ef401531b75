"""The command line: every command, its errors, and its exit statuses."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import streamnb
from streamnb.cli import manual, run
from streamnb.cli.arguments import parse_arguments
from streamnb.options.commands import COMMANDS
from tests import cli_page
from tests.support import COMMAND, ROOT, cli, cli_json, labelled, write_rows

SAMPLE = ROOT / "streamnb" / "sample"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = tmp_path_factory.mktemp("trained") / "m"
    streamnb.train(SAMPLE / "train.jsonl", model)
    return model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, trained):
    """A working directory with the sample's files, and a model `m`."""
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copytree(trained, tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def ask(capsys):
    """Run a command line in this process. The first argument is split at spaces."""

    def ask(words, *more, status=0):
        found = run([*words.split(), *more])
        out, err = capsys.readouterr()
        assert found == status, out + err
        return SimpleNamespace(out=out, err=err)

    return ask


# Each command line, what it tells a person, and part of its JSON.
SESSION = [
    ("train new.jsonl --model other", "Learned 33 documents", {"version": 1, "n_classes": 4}),
    ("classify inbox.jsonl --model m --output o.parquet", "Labelled 8", {"scored": 8}),
    ("reclassify inbox.jsonl --model m --output runs", "Labelled 8", {"scored": 8}),
    ("evaluate holdout.jsonl --model m", "lacks these classes: account", {"documents": 30}),
    ("update new.jsonl --model m --batch day", "New classes: account", {"learned": 33}),
    ("tune --model m --alpha 0.25", "is now version 3", {"published": True}),
    ("explain parcel --model m", "shipping, with probability", {"prediction": "shipping"}),
    ("words parcel --model m", "shipping", {"version": 3}),
    ("generate bug --model m --seed 1 --words 300", "app", {"label": "bug"}),
    ("rollback 1 --model m", "90 documents in 3 classes", {"documents": 90}),
    ("merge m other --model sum", "123 documents in 4 classes", {"documents": 123}),
    ("forget new.jsonl --model sum", "90 documents in 3 classes", {"documents": 90}),
    ("prune --model m --keep-versions 1", "Pruned 3 versions", {"kept_versions": [4]}),
    ("info --model m", "90 documents in 1 batch", {"version": 4, "documents": 90}),
    ("history --model m", "rolled back", {}),
    ("verify --model m", "is sound", {"versions": 4}),
]


def test_the_session_has_every_command():
    assert {line.split()[0] for line, _, _ in SESSION} == set(COMMANDS)


def test_every_command_tells_a_person_what_it_did(ask):
    for line, phrase, _ in SESSION:
        assert phrase in ask(line).out


def test_every_command_prints_one_json_object_as_a_process():
    for line, _, expected in SESSION:
        assert cli_json(*line.split()).items() >= expected.items()


def test_a_repeat_is_done_and_a_dry_run_changes_nothing(ask):
    assert "stays at version 1" in ask("update train.jsonl --model m").out
    assert "would have 123 documents" in ask("update new.jsonl --model m --dry-run").out
    assert streamnb.info("m").version == 1


def test_predictions_on_standard_output_are_alone_there():
    done = cli("classify", "-", "--model", "m", "--json", input=Path("inbox.jsonl").read_text())
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()][::7] == ["T401", "T408"]
    assert json.loads(done.stderr.splitlines()[-1])["documents"] == 8


def test_an_error_is_not_mixed_into_predictions(ask):
    assert ask("classify absent.jsonl --model m --json", status=1).out == ""


@pytest.mark.parametrize(
    ("line", "status", "named"),
    [
        ("train absent.jsonl", 1, "absent.jsonl"),
        ("train nothing-*.jsonl", 1, "nothing-*.jsonl"),
        ("train train.jsonl --text body", 1, "body"),
        ("train train.jsonl inbox.jsonl", 1, "inbox.jsonl"),
        ("train train.jsonl corrupt.parquet", 1, "corrupt.parquet"),
        ("train train.jsonl broken.jsonl", 1, "broken.jsonl line 2"),
        ("train", 2, "INPUT is required"),
        ("train train.jsonl --hash-bit 20", 2, "--hash-bits"),
        ("train train.jsonl --hash-bits 99", 2, "--hash-bits '99'"),
        ("train train.jsonl --ngrams 1.5", 2, "--ngrams '1.5': should be a whole number"),
        ("train train.jsonl --ngrams 1 --ngrams 2", 2, "--ngrams"),
        ("train train.jsonl --ngrams", 2, "--ngrams"),
        ("train train.jsonl --alpha -1", 2, "--alpha '-1'"),
        ("train train.jsonl --alpha nan", 2, "--alpha 'nan'"),
        ("train train.jsonl --workers none", 2, "--workers 'none'"),
        ("train train.jsonl --variant gauss", 2, "'bernoulli'"),
        ("train train.jsonl --variant bernoulli --alpha 0", 2, "needs --alpha above 0"),
        ("train train.jsonl --char-ngrams 4 2", 2, "MIN <= MAX"),
        ("train train.jsonl --char-ngrams 4", 2, "--char-ngrams"),
        ("train train.jsonl --where lang", 2, "COLUMN=VALUE"),
        ("train train.jsonl --shard 3/2", 2, "--shard '3/2'"),
        ("train train.jsonl --prior bug=-1", 2, "--prior"),
        ("train train.jsonl --encoding klingon", 2, "--encoding"),
        ("train train.jsonl --config absent.toml", 2, "absent.toml"),
        ("train train.jsonl --config=", 2, "--config"),
        ("update new.jsonl", 1, "out"),
        ("classify absent.jsonl", 1, "absent.jsonl"),
        ("classify inbox.jsonl corrupt.parquet", 1, "corrupt.parquet"),
        ("classify inbox.jsonl broken.jsonl", 1, "broken.jsonl line 2"),
        ("classify inbox.jsonl --keep absent", 1, "absent"),
        ("classify inbox.jsonl --at 9", 1, "version 9"),
        ("classify inbox.jsonl --top 0", 2, "--top '0'"),
        ("rollback first", 2, "VERSION 'first'"),
        ("rollback --version 1", 2, "--version"),
        ("forget", 2, "BATCH_OR_FILE is required"),
        ("explain two words", 2, "words. Put the text in quotes"),
        ("trian train.jsonl", 2, "train"),
    ],
)
def test_a_mistake_is_named_in_one_line_and_leaves_nothing(ask, folder, line, status, named):
    Path("corrupt.parquet").write_bytes(b"PAR1 and no more")
    Path("broken.jsonl").write_text('{"label": "a", "text": "x"}\n{"text": \n')
    before = sorted(folder.rglob("*"))
    is_classify = line.startswith("classify")
    target = "--model m --output out.parquet" if is_classify else "--model out"
    said = ask(f"{line} {target} --json", status=status)
    assert named in json.loads(said.out)["error"]
    assert said.err.startswith("streamnb: error: ")
    assert said.err.count("\n") == 1
    assert sorted(folder.rglob("*")) == before


def test_the_process_exits_with_1_2_and_3(folder):
    rows = labelled(*[("bug", "my parcel package delivery courier invoice refund card")] * 500)
    write_rows(folder / "bad.jsonl", rows)
    lines = ["info --model absent", "info", "update bad.jsonl --model m --check holdout.jsonl"]
    for status, line in enumerate(lines, 1):
        done = cli(*line.split())
        assert (done.returncode, done.stdout) == (status, "")
        assert "Traceback" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_result_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, "info", "--model", "m", "--json"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"streamnb: error: No space left on device.\n")


def test_flags_may_come_before_and_between_inputs():
    line = "update --text a --where k=v x --check h --dry-run y --no-tune --model m --text b z"
    assert parse_arguments(line.split())[1] == {
        "inputs": ("x", "y", "z"),
        "text": ["a", "b"],
        "where": ["k=v"],
        "check": ["h"],
        "dry_run": True,
        "tune": False,
        "model": "m",
    }


@pytest.mark.parametrize("word", ["none", "NULL", "true", "007", "1.0", "[]", '["a"]', "{}", "a,b"])
def test_a_value_stays_as_it_was_typed(word):
    _, options = parse_arguments(["explain", word, "--text", word, "--label", word])
    assert options == {"document": word, "text": [word], "label": word}
    assert parse_arguments(["words", word])[1] == {"words": (word,)}


@pytest.mark.parametrize("text", ["-parcel", "--parcel is late", "--help", "--json", "-h"])
def test_a_text_that_starts_with_a_dash_goes_after_two_dashes(ask, text):
    assert "with probability" in ask("explain --model m --", text).out


def test_a_text_taken_for_a_flag_gets_that_advice(ask):
    assert "after `--`" in ask("explain --model m --parcel", status=2).err


def test_explain_finds_a_document_by_its_id(ask):
    by_text = ask("explain --model m", "You charged my card twice this month.").out
    assert ask("explain --from inbox.jsonl T401 --model m").out == by_text
    assert "T999" in ask("explain --from inbox.jsonl T999 --model m", status=1).err


def test_words_takes_a_class(ask):
    found = json.loads(ask("words --class bug --top 3 --model m --json").out)["words"]
    assert [word["favours"] for word in found] == ["bug"] * 3
    assert "unheard" in ask("words unheard --model m").out
    assert "billing" in ask("words --class bugs --model m", status=2).err


def test_escapes_and_markup_stay_text(ask, folder):
    escape, markup = "\x1b[2J\x9b\u202e\nx", "[red]x[/]"
    rows = labelled(*[(escape, "one two"), (markup, "three four")] * 2)
    write_rows(folder / f"{escape}.jsonl", rows)
    write_rows(folder / "more.jsonl", labelled((escape + "y", "five one")))
    said = [
        ask("train --model odd --batch", escape, f"{escape}.jsonl"),
        ask("reclassify more.jsonl --model odd --output runs"),
        ask("evaluate more.jsonl --model odd"),
        ask("update more.jsonl --model odd"),
        ask("reclassify more.jsonl --model odd --output runs"),
        ask("explain --model odd", f"one {escape}"),
        ask("words --model odd"),
        ask("info --model odd"),
        ask("history --model odd"),
        ask("generate --model odd", f"{escape}z", status=2),
        ask("info --model odd", f"--{escape}", status=2),
        ask("forget --model odd", escape),
    ]
    everything = "".join(one.out + one.err for one in said)
    assert not set(everything) & set("\x1b\x9b\u202e")
    assert markup in everything
    assert r"\x1b[2J\x9b\u202e\nx" in everything


def test_a_config_file_may_give_everything_and_a_flag_beats_it(ask):
    Path("job.toml").write_text(
        'model = "made"\n[features]\nngrams = 2\nhash-bits = 20\npunctuation = true\n'
        '[train]\ninputs = "train.jsonl"\n'
        '[classify]\ninputs = ["inbox.jsonl"]\noutput = "out.jsonl"\n'
    )
    ask("train --config job.toml --hash-bits 16 --punctuation=false")
    features = streamnb.info("made").features
    assert (features.ngrams, features.hash_bits, features.punctuation) == (2, 16, False)
    assert "Labelled 8" in ask("classify --config job.toml").out
    assert "Labelled 30" in ask("classify holdout.jsonl --config job.toml --output o.jsonl").out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_the_usage_line_and_every_flag(ask, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = ask(f"{command} --help").out
    assert f"Usage: streamnb {command} " in text
    assert "--model DIR" in text
    assert "Python" not in text
    names = {option.name for option in manual.options_of(command)}
    assert names == {*COMMANDS[command].model_fields, "json"}


def test_the_version_is_printed(ask):
    assert ask("--version").out.strip() == streamnb.__version__


def test_help_and_wrong_usage_import_nothing_heavy():
    script = (
        "import sys; from streamnb.cli import run\n"
        "for line in ('--help', 'train --help', 'train x --model m --alpha no'):\n"
        "    run(line.split())\n"
        "assert not {'numba', 'pyarrow', 'dask', 'distributed', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_reference_page_is_current():
    assert cli_page.PAGE.read_text() == cli_page.current(), "Run: python -m tests.cli_page"


def test_the_demo_gets_the_whole_inbox_right(ask):
    ask("train train.jsonl new.jsonl --model demo")
    rows = map(json.loads, ask("classify inbox.jsonl --model demo").out.splitlines())
    labels = " ".join(row["prediction"] for row in rows)
    assert labels == "billing bug shipping billing account shipping bug billing"
