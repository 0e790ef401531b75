"""Options from keywords and from TOML."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import UsageError
from streamnb.options.commands import COMMANDS
from streamnb.options.parsing import parse_command


@pytest.fixture
def from_file(tmp_path):
    def from_file(command, text, **given):
        path = tmp_path / "job.toml"
        path.write_text(text)
        return parse_command(command, {"config": path, "model": "m", **given})

    return from_file


def test_a_keyword_beats_the_command_which_beats_the_group_which_beats_the_top(from_file):
    text = "alpha = 1\nfocus = 1\n[train]\nalpha = 3\n[scoring]\nalpha = 2\n"
    assert from_file("train", text, alpha=4).alpha == 4
    assert from_file("train", text).alpha == 3
    assert from_file("update", text).alpha == 2
    assert from_file("update", text).focus == 1


def test_a_command_passes_over_the_options_of_others(from_file):
    options = from_file("info", "ngrams = 2\n[train]\nmodel = 'x'\n")
    assert options.model_fields_set == {"config", "model"}


def test_keys_are_spelt_like_flags_and_tables_give_conditions_and_priors(from_file):
    assert from_file("words", "[words]\nclass = 'bug'\n").class_ == "bug"
    options = from_file(
        "train",
        "char-ngrams = [2, 4]\ntune = false\nwhere = {lang = ['en', 'de']}\nprior = {a = 1, b = 9}",
    )
    assert (options.char_ngrams, options.tune) == ((2, 4), False)
    assert (options.where, options.prior) == (("lang=de", "lang=en"), {"a": 1, "b": 9})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hash_bit = 20", "unknown option 'hash_bit'. Did you mean 'hash_bits'?"),
        ("[prune]\nkeep_version = 2", "[prune]: unknown option 'keep_version'"),
        ("[featurs]\nngrams = 2", "unknown section [featurs]. Did you mean 'features'?"),
        ("[features]\nalpha = 2", "[features]: 'alpha' does not belong here"),
        ("[train]\nconfig = 'other.toml'", "unknown option 'config'"),
        ("hash_bits = 20\nhash-bits = 21", "given twice"),
        ("alpha = true", "--alpha True: should be a number"),
        ("ngrams = 1.5", "should be a whole number"),
        ("char_ngrams = [2]", "too few values"),
        ("shard = 3", "should be I/N"),
        ("where = {lang = []}", "at least one value for lang"),
        ("alpha = ", "is not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named_with_the_file(from_file, text, message):
    with pytest.raises(UsageError, match=r"job\.toml") as raised:
        from_file("train", text)
    assert message in str(raised.value)


def test_python_may_give_paths_and_numpy_numbers():
    options = parse_command("train", {"model": Path("m"), "ngrams": np.int64(2), "alpha": None})
    assert (options.model, options.ngrams, options.alpha) == ("m", 2, None)


def test_the_last_shard_is_also_the_first():
    shards = [parse_command("train", {"model": "m", "shard": s}).shard for s in ("4/4", (0, 4))]
    assert shards == [(0, 4), (0, 4)]


SCALARS = st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.dates()
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(VALUES)
def test_any_value_of_any_option_is_accepted_or_refused_as_wrong_usage(value):
    for command in ("train", "update", "classify", "explain", "generate"):
        for name in COMMANDS[command].model_fields.keys() - {"config"}:
            try:
                options = parse_command(command, {"model": "m", name: value})
            except UsageError as error:
                assert "pydantic" not in str(error)
            else:
                assert name in options.model_fields_set
