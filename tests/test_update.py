"""What `train` and `update` do with each kind of file that they meet."""

import gzip
import json
import shlex
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import streamnb
from streamnb import CheckFailedError, InputError, ModelError, UsageError
from tests.learning import Site, append, day, lines
from tests.support import cli, corpus, labelled, write_rows

A, B, C = day("a"), day("b"), day("c")
LONG = day("long", 200)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_new_class_gives_the_counts_of_one_training_and_is_reported(site):
    site.put("a.jsonl", A)
    site.train()
    new = labelled(*[("c", f"quite new words {n}") for n in range(3)])
    site.put("c.jsonl", new)
    result = site.update()
    assert site.holds(A, new)
    assert (result.learned, result.documents) == (3, 7)
    assert result["new_classes"] == {"c": {"documents": 3, "recall": 1.0}}


def test_one_class_has_probability_one(site):
    site.put("a.jsonl", labelled(*[("a", f"word{n}") for n in range(40)]))
    site.train(tune=True)
    assert set(streamnb.classify(site.inbox, site.model)["probability"].to_pylist()) == {1.0}


def test_a_day_of_bad_labels_shows_in_the_previous_accuracy(site):
    site.put("a.jsonl", A)
    site.train()
    site.put("b.jsonl", B)
    assert site.update().previous_accuracy == 1
    site.put("c.jsonl", [row | {"label": "b" if row["label"] == "a" else "a"} for row in C])
    assert site.update().previous_accuracy == 0


def test_the_summary_counts_unlabelled_rows_and_points_out_near_labels(site):
    site.put("a.jsonl", labelled(("Spam", "x"), ("spam", "y"), (None, "z"), ("", "z")))
    result = site.train()
    assert (result.rows, result.learned, result.unlabelled) == (4, 2, 2)
    assert result.similar_labels == [["Spam", "spam"]]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_known_content_is_skipped_if_touched_moved_or_copied(site, suffix):
    first, second = site.put(f"1{suffix}", LONG), site.put(f"2{suffix}", B)
    shutil.copy(second, site.inbox / f"3{suffix}")
    site.train()
    first.rename(site.inbox / f"0{suffix}")
    site.put(second.name, B)
    result = site.update()
    assert not result.published
    assert result.skipped == [str(site.inbox / f"{n}{suffix}") for n in (0, 2, 3)]
    assert site.holds(LONG, B)


def test_a_file_that_is_listed_twice_is_learned_once(site):
    path = site.put("a.jsonl", A)
    assert streamnb.train([path, site.inbox], site.model).skipped == [str(path)]
    assert site.holds(A)


def test_an_update_with_nothing_new_opens_no_input_and_loads_no_kernels(site):
    moved = site.put("a.jsonl", A)
    site.put("b.parquet", B)
    site.train()
    moved.rename(site.inbox / "moved.jsonl")
    site.update()
    script = """if True:
        import sys, streamnb
        opened = []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
        assert not streamnb.update(sys.argv[1], sys.argv[2]).published
        print([p for p in opened if p.startswith(sys.argv[1])], {"numba", "dask"} & {*sys.modules})
    """
    printed = subprocess.check_output([sys.executable, "-c", script, site.inbox, site.model])
    assert printed.strip() == b"[] set()"


@pytest.mark.parametrize("first", [A, LONG], ids=["short", "long"])
def test_a_log_that_grows_and_is_rotated_gives_its_new_lines_only(site, first):
    log = site.put("events.jsonl", first)
    site.train()
    append(log, B)
    assert site.update().learned == len(B)
    (site.inbox / "events.1.jsonl.gz").write_bytes(gzip.compress(log.read_bytes() + lines(C)))
    site.put("events.jsonl", day("next"))
    assert site.update().learned == 8
    assert not site.update().published
    assert site.holds(first, B, C, day("next"))


@pytest.mark.parametrize("cut", [1, 20, -2, -1])
def test_a_last_line_is_learned_once_wherever_its_writer_paused(site, cut):
    log = site.put("events.jsonl", A)
    site.train()
    line = lines(B[:1])
    append(log, line[:cut])
    result = site.update()
    assert (result.learned, result.waiting) == ((1, []) if cut == -1 else (0, [str(log)]))
    append(log, line[cut:] + lines(C))
    site.update()
    assert site.holds(A, B[:1], C)


def test_an_earlier_copy_of_a_log_is_not_learned_again(site):
    log = site.put("events.jsonl", A)
    site.train()
    append(log, B)
    site.update()
    site.train(replace=True)
    site.put("backup.jsonl", A)
    site.put("fork.jsonl", A + C)
    site.update()
    assert site.holds(A, B, C)


def test_a_copy_that_adds_only_blank_lines_does_not_hide_what_a_log_starts_with(site):
    log = site.put("events.jsonl", A)
    site.train()
    append(log, b"\n")
    shutil.copy(log, site.inbox / "copy.jsonl")
    append(log, B)
    site.update()
    assert not site.update().published
    assert site.holds(A, B)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize("was_moved", [False, True])
@pytest.mark.parametrize(("how", "expected"), [("add", [A, B, C]), ("replace", [B, C])])
def test_other_content_at_a_known_path_needs_a_choice(site, suffix, was_moved, how, expected):
    path = site.put(f"a{suffix}", A)
    site.put(f"b{suffix}", B)
    site.train()
    if was_moved:
        path = path.rename(site.inbox / f"moved{suffix}")
        site.update()
    site.put(path.name, C)
    with pytest.raises(ModelError, match=r"--on-changed add.*--on-changed replace"):
        site.update()
    site.update(on_changed=how)
    assert not site.update().published
    assert site.holds(*expected)


def test_a_correction_can_be_taken_back(site):
    site.put("a.jsonl", A)
    site.train()
    for rows in (B, A, B):
        site.put("a.jsonl", rows)
        site.update(on_changed="replace")
        assert site.holds(rows)


def test_a_file_moved_to_another_label_needs_replacing(site):
    texts = [{"text": "cheap pills"}]
    path = site.put("label=ham/1.jsonl", texts)
    site.put("label=spam/2.jsonl", [{"text": "cash"}])
    site.train()
    for label in ("spam", "ham"):
        path = path.rename(site.inbox / f"label={label}/1.jsonl")
        with pytest.raises(ModelError, match="--on-changed replace"):
            site.update()
        site.update(on_changed="replace")
        assert site.holds(labelled((label, "cheap pills"), ("spam", "cash")))


def test_other_columns_need_replacing(site):
    site.put("a.jsonl", day("a", topic="t"))
    site.train()
    with pytest.raises(ModelError, match=r"other columns.*--on-changed replace"):
        site.update(label="topic")
    site.update(label="topic", on_changed="replace")
    assert streamnb.info(site.model).classes == {"t": 4}


def test_another_selection_is_learned_only_if_it_cannot_overlap(site):
    site.put("a.jsonl", day("a", lang="en", year=1) + day("b", lang="fr", year=1))
    site.train(where="lang=en")
    assert site.update().input.where == ("lang=en",)
    with pytest.raises(ModelError, match="may overlap"):
        site.update(where="year=1")
    site.update(where="lang=fr")
    assert site.holds(A, B)


def test_the_three_splits_add_up_to_the_file(site):
    site.put("a.jsonl", LONG)
    site.train(split="train")
    for options in ({"split": "all"}, {"split": "dev", "split_shares": (50, 40, 10)}):
        with pytest.raises(ModelError, match="may overlap"):
            site.update(**options)
    site.update(split="dev")
    site.update(split="test")
    assert site.holds(LONG)


@pytest.mark.parametrize("row", [{"label": None, "lang": "en"}, {"label": "a", "lang": "fr"}])
def test_new_rows_of_which_none_can_be_learned_fail_and_record_nothing(site, row):
    site.put("a.jsonl", day("a", lang="en"))
    site.train(where="lang=en")
    site.put("b.jsonl", [row | {"text": "x"}])
    before = site.files()
    with pytest.raises(InputError, match="Nothing was recorded"):
        site.update()
    assert site.files() == before


def test_a_gzip_file_that_is_cut_short_is_learned_once_it_is_whole(site):
    site.put("a.jsonl", A)
    site.train()
    path, data = site.inbox / "b.jsonl.gz", gzip.compress(lines(LONG))
    path.write_bytes(data[:-20])
    with pytest.raises(InputError, match=r"b\.jsonl\.gz"):
        site.update()
    path.write_bytes(data)
    site.update()
    assert site.holds(A, LONG)


@pytest.mark.parametrize(
    ("by", "names"), [("file", ["x/1.jsonl", "x/2.jsonl", "y/3.jsonl"]), ("directory", ["x", "y"])]
)
def test_batch_by_makes_several_batches(site, by, names):
    for name, rows in {"x/1.jsonl": A, "x/2.jsonl": B, "y/3.jsonl": C}.items():
        site.put(name, rows)
    assert [b.name for b in site.train(batch_by=by).batches] == [str(site.inbox / n) for n in names]
    shutil.rmtree(site.inbox)
    site.forget(site.inbox / "x")
    assert site.holds(C)


def test_the_window_keeps_the_founding_batch_and_the_newest_updates(site):
    site.put("a.jsonl", A)
    site.train()
    for n in range(12):
        site.put(f"{n}.jsonl", day(n))
        result = site.update(keep_batches=2)
        assert site.holds(A, *map(day, range(max(n - 1, 0), n + 1)))
    assert len(result.kept_out) == 9
    assert not site.update(keep_batches=2).published
    assert site.update(relearn=True).learned == 40


def test_a_named_frame_is_safe_to_repeat_and_can_be_replaced(site):
    frame, other = pa.Table.from_pylist(B), pa.Table.from_pylist(C)
    streamnb.train(pa.Table.from_pylist(A), site.model)
    with pytest.raises(UsageError, match="--batch"):
        streamnb.update(frame, site.model)
    assert streamnb.update(frame, site.model, batch="monday").published
    assert not streamnb.update(frame, site.model, batch="monday").published
    with pytest.raises(ModelError, match="--on-changed replace"):
        streamnb.update(other, site.model, batch="monday")
    streamnb.update(other, site.model, batch="monday", on_changed="replace")
    assert site.holds(A, C)
    site.forget("monday")
    assert streamnb.update(other, site.model, batch="monday").kept_out
    assert site.holds(A)


class TestCheck:
    BAD = labelled(*[("a", "bword"), ("b", "aword")] * 20)

    @pytest.fixture
    def holdout(self, site):
        site.put("a.jsonl", A)
        site.train()
        return write_rows(site.root / "holdout.jsonl", day("held"))

    def test_a_good_update_is_published(self, site, holdout):
        site.put("b.jsonl", B)
        assert site.update(check=holdout).check == {"before": 1, "after": 1}
        assert site.holds(A, B)

    @pytest.mark.parametrize(
        ("name", "start", "how"),
        [
            ("it's bad.jsonl", [], "refuse"),
            ("a.jsonl", A, "refuse"),
            ("a.jsonl", [], "add"),
            ("a.jsonl", [], "replace"),
        ],
    )
    def test_the_advised_command_keeps_out_the_bad_rows_only(self, site, holdout, name, start, how):
        site.put(name, start + self.BAD)
        before = site.files()
        with pytest.raises(CheckFailedError) as failure:
            site.update(check=holdout, on_changed=how)
        assert site.files() == before
        _, _, *targets, _, model = shlex.split(str(failure.value).partition("run: ")[2])
        streamnb.forget(targets, model)
        site.put("b.jsonl", B)
        assert site.update(check=holdout, on_changed=how).kept_out == [str(site.inbox / name)]
        assert site.holds(A, B)

    def test_the_command_exits_with_3_unless_the_drop_is_allowed(self, site, holdout):
        site.put("bad.jsonl", self.BAD)
        done = cli("update", site.inbox, "--model", site.model, "--check", holdout)
        assert (done.returncode, "streamnb forget" in done.stderr) == (3, True)
        assert site.update(check=holdout, max_drop=1).published

    def test_a_holdout_that_the_model_learns_is_refused(self, site, holdout):
        with pytest.raises(streamnb.StreamnbError, match="holdout"):
            site.update(check=site.put("b.jsonl", B))
        shutil.copy(holdout, site.inbox / "copy.jsonl")
        with pytest.raises(UsageError, match="holdout"):
            site.update(check=holdout)
        assert site.holds(A)


class TestTrainingAgain:
    def test_the_same_options_on_the_same_content_do_nothing(self, site):
        site.put("a.jsonl", A)
        site.put("empty.jsonl", [])
        site.train()
        site.put("a.jsonl", A)
        assert not site.train().published

    @pytest.mark.parametrize("change", ["options", "more", "fewer", "grown", "cut", "selection"])
    def test_anything_else_is_refused(self, site, change):
        path, other = site.put("a.jsonl", LONG + A), site.put("b.jsonl", B)
        site.train()
        options = {"options": {"ngrams": 2}, "selection": {"split": "train"}}.get(change, {})
        {
            "more": lambda: site.put("c.jsonl", C),
            "fewer": other.unlink,
            "grown": lambda: append(path, C),
            "cut": lambda: site.put("a.jsonl", LONG),
        }.get(change, lambda: None)()
        with pytest.raises(ModelError, match=r"streamnb update.*--replace"):
            site.train(**options)

    def test_replace_takes_any_features_and_keeps_the_history(self, site):
        site.put("a.jsonl", A)
        first = site.train()
        site.train(replace=True, ngrams=2)
        assert site.holds(A, ngrams=2)
        assert streamnb.info(site.model, at=1).counts_digest == first.counts_digest


def test_a_dry_run_writes_nothing(site):
    path = site.put("a.jsonl", A)
    site.train(dry_run=True)
    assert not site.model.exists()
    site.train()
    site.put("b.jsonl", B)
    site.update()
    other = site.root / "other"
    streamnb.train(write_rows(site.root / "other.jsonl", day("other")), other)
    site.put("c.jsonl", C)
    site.put("a.jsonl", A)
    before = site.files()
    results = [
        site.update(dry_run=True),
        site.train(replace=True, dry_run=True),
        site.forget(path, dry_run=True),
        streamnb.rollback(1, site.model, dry_run=True),
        streamnb.merge(other, site.model, dry_run=True),
    ]
    assert [r.documents for r in results] == [12, 12, 4, 4, 12]
    assert {(r.version, r.changed, r.published) for r in results} == {(2, True, False)}
    assert site.files() == before
    json.dumps([result.to_dict() for result in results])


class TestSettings:
    def test_they_stay_until_the_model_doubles_halves_or_gains_a_class(self, site):
        site.put("a.jsonl", day("a", 40))
        site.train(tune=True, alpha=0.5)
        site.put("b.jsonl", day("b", 39))
        assert site.update().tuning is None
        site.put("c.jsonl", day("c", 1))
        doubled = site.update()
        assert (doubled.tuning.documents, doubled.settings.alpha) == (80, 0.5)
        assert site.forget(site.inbox / "c.jsonl").tuning is None
        assert site.forget(site.inbox / "a.jsonl").tuning.documents == 39
        site.put("d.jsonl", labelled(("new", "class")))
        assert site.update().tuning.documents == 40

    def test_they_stay_if_the_files_are_gone(self, site):
        path = site.put("a.jsonl", day("a", 40))
        before = site.train(tune=True).settings
        path.unlink()
        site.put("b.jsonl", labelled(("new", "class")))
        assert site.update().settings == before

    def test_a_model_that_started_small_ends_within_a_point_of_one_training(self, site):
        table = pq.read_table(corpus("banking77.parquet")).to_pylist()
        train, test = ([row for row in table if row["split"] == s] for s in ("train", "test"))
        step = len(train) // 300
        site.put("a.parquet", train[::step][:300])
        site.train(tune=True)
        site.put("b.parquet", [r for n, r in enumerate(train) if n % step or n >= 300 * step])
        grown, whole = site.update(), streamnb.train(site.inbox, site.root / "whole")
        assert grown.counts_digest == whole.counts_digest
        holdout = write_rows(site.root / "test.parquet", test)
        scores = [streamnb.evaluate(holdout, result.model).accuracy for result in (grown, whole)]
        assert scores[0] == pytest.approx(scores[1], abs=0.01)

    @pytest.mark.parametrize("tune", [False, True])
    def test_a_given_prior_survives_classes_that_come_and_go(self, site, tune):
        site.put("a.jsonl", day("a", 40))
        site.put("gone.jsonl", labelled(("gone", "soon")))
        site.train(tune=tune, prior={"a": 1, "b": 2, "gone": 1})
        site.forget(site.inbox / "gone.jsonl")
        site.put("c.jsonl", labelled(*[("c", "cword")] * 9))
        site.update()
        predicted = streamnb.classify(site.inbox / "c.jsonl", site.model)["prediction"]
        assert set(predicted.to_pylist()) == {"c"}


def test_a_forgotten_frame_stays_out_when_the_features_change(site):
    site.put("a.jsonl", A)
    site.train()
    frame = pa.Table.from_pylist(B)
    streamnb.update(frame, site.model, batch="monday")
    site.forget("monday")
    site.train(replace=True, ngrams=2)
    assert streamnb.update(frame, site.model, batch="monday").kept_out
    streamnb.update(frame, site.model, batch="monday", relearn=True)
    assert site.holds(A, B, ngrams=2)


def test_a_copy_seen_once_does_not_turn_a_correction_into_a_rotation(site):
    path = site.put("a.jsonl", A)
    site.train()
    streamnb.update(shutil.copy(path, site.root / "copy.jsonl"), site.model)
    site.put("a.jsonl", B)
    site.update(on_changed="replace")
    assert site.holds(B)


def test_the_list_of_bad_rows_is_never_written_over_an_input(site):
    path = site.put("a.jsonl", A)
    with pytest.raises(streamnb.StreamnbError, match="--bad-rows"):
        site.train(on_bad_row="skip", bad_rows=path)
    assert not site.model.exists()


def test_ten_thousand_classes_are_learned_in_two_steps(site):
    rows = labelled(*[(f"c{n}", f"word{n} shared") for n in range(10_000)])
    site.put("a.parquet", rows[:5000])
    with pytest.raises(InputError, match="--many-classes"):
        site.train()
    site.train(many_classes=True)
    site.put("b.parquet", rows[5000:])
    assert site.update(many_classes=True).n_classes == 10_000
    assert streamnb.load(site.model).predict("word7777") == "c7777"


def test_an_earlier_copy_that_arrives_late_is_still_known_when_the_log_is_gone(site):
    log = site.put("events.jsonl", LONG + A)
    site.train()
    copies = [site.put(f"copy{n}.jsonl", LONG[:n]) for n in (100, 150)]
    assert not site.update().published
    site.put("b.jsonl", B)
    site.update()
    log.unlink()
    assert set(site.update().skipped) > set(map(str, copies))
    append(copies[0], C)
    site.update()
    assert site.holds(LONG, A, B, C)


@pytest.mark.parametrize("how", ["refuse", "add"])
def test_a_known_file_is_not_learned_again_in_another_encoding(site, how):
    site.put("a.jsonl", []).write_text('{"text": "café", "label": "a"}\n', encoding="utf-8")
    site.train(encoding="cp1252")
    with pytest.raises(ModelError, match="--encoding cp1252"):
        site.update(on_changed=how)
    site.update(on_changed="replace")
    assert site.holds(labelled(("a", "café")))


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_file_with_no_rows_is_no_news_until_it_has_some(site, suffix):
    def put(rows):
        table = pa.Table.from_pylist(B).slice(0, rows)
        write = pq.write_table if suffix == ".parquet" else pyarrow.csv.write_csv
        write(table, site.inbox / f"b{suffix}")

    site.put("a.jsonl", A)
    site.train()
    put(0)
    assert not site.update().published
    put(4)
    site.update()
    assert site.holds(A, B)
    put(0)
    site.update(on_changed="replace")
    assert site.holds(A)


def test_huge_empty_and_unknown_documents_get_finite_probabilities(site):
    site.put("a.jsonl", A + labelled(("a", "aword " * 100_000), ("b", "")))
    site.train()
    texts = pa.table({"text": ["aword " * 100_000, "", "never seen"]})
    found = streamnb.classify(texts, site.model)
    assert found["probability"].to_pylist() == pytest.approx([1, 0.5, 0.5])
    assert found["known_features"].to_pylist()[1:] == [0, 0]


def test_a_correction_of_founding_data_never_ages_out(site):
    site.put("a.jsonl", A)
    site.train()
    site.put("a.jsonl", B)
    site.put("c.jsonl", C)
    assert site.update(on_changed="replace").previous_accuracy is None
    site.put("d.jsonl", day("d"))
    site.update(keep_batches=1)
    assert site.holds(B, day("d"))


def test_two_logs_that_forked_from_known_content_bring_it_once(site):
    site.put("a.jsonl", A)
    site.train()
    site.put("a.jsonl", A + B)
    site.put("fork.jsonl", A + C)
    site.train(replace=True)
    assert not site.update().published
    assert site.holds(A, B, C)


def test_bad_labels_that_pass_the_check_are_warned_of(tmp_path, caplog):
    site, holdout = Site(tmp_path), write_rows(tmp_path / "holdout.jsonl", day("h"))
    site.put("first.jsonl", day("first", 40))
    site.train()
    site.put("good.jsonl", day("good"))
    assert site.update(check=holdout).published
    assert "Check their labels" not in caplog.text
    site.put("bad.jsonl", [row | {"label": "a"} for row in day("bad")])
    assert site.update(check=holdout).published
    assert "got 50% of the new documents right, against 100% of the holdout" in caplog.text
