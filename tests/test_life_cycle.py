"""Random lives of a model, each step checked against one fresh training.

The oracle knows nothing of digests or byte ranges. It thinks in chunks: a few documents that
are always written together, and that have words of their own.
"""

import gzip
import itertools
import json
import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import streamnb
from streamnb.bayes.table import CountTable
from tests.support import write_rows

IS_LONG = os.environ.get("STREAMNB_LONG_TESTS") == "1"
FORGOTTEN, OUT = "forgotten", "kept out"

picks = st.integers(0, 999)
suffixes = st.sampled_from([".jsonl", ".jsonl", ".jsonl.gz", ".parquet", ".csv"])


def rows_of(chunks):
    """Some chunks are longer than the part of a file that is looked at first."""
    return [
        {"text": f"own{n}x common w{(n + i) % 5}" + " pad" * (n % 3 * 400), "label": f"c{n % 4}"}
        for n in chunks
        for i in range(2 + n % 2)
    ]


def write(path, chunks):
    rows = rows_of(chunks)
    if path.suffix == ".csv":
        path.write_text("text,label\n" + "".join(f"{r['text']},{r['label']}\n" for r in rows))
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress("".join(json.dumps(r) + "\n" for r in rows).encode()))
    else:
        write_rows(path, rows)


def pick(items, number):
    ordered = sorted(items)
    return ordered[number % len(ordered)] if ordered else None


class State(NamedTuple):
    batch_of: dict
    """The name of the batch of each chunk that is in the model."""
    hash_bits: int


class Life(RuleBasedStateMachine):
    @initialize(kinds=st.lists(suffixes, min_size=1, max_size=3), bits=st.sampled_from([8, 24]))
    def found(self, kinds, bits):
        self.root = Path(tempfile.mkdtemp())
        self.inbox, self.model = self.root / "inbox", self.root / "model"
        self.inbox.mkdir()
        self.numbers = itertools.count()
        self.files, self.barred, self.versions, self.digests = {}, {}, {}, {}
        self.places, self.barred_at, self.has_lost_a_file = defaultdict(set), {}, False
        for suffix in kinds:
            self.arrive(suffix)
        self.train(bits, replace=False)

    def teardown(self):
        if hasattr(self, "root"):
            shutil.rmtree(self.root)

    # The files

    def fresh_path(self, suffix):
        return self.inbox / f"f{next(self.numbers)}{suffix}"

    def put(self, path, chunks):
        self.files[path] = chunks
        self.places[chunks[0]].add(path)
        write(path, chunks)
        moment = 1_700_000_000 + next(self.numbers)  # Steps may be quicker than the clock.
        os.utime(path, (moment, moment))
        return path

    def logs(self):
        return [path for path in self.files if path.suffix == ".jsonl"]

    def at_hand(self):
        return {chunk for chunks in self.files.values() for chunk in chunks}

    def holders(self, path):
        return [other for other, chunks in self.files.items() if chunks[0] == self.files[path][0]]

    def arrive(self, suffix):
        return self.put(self.fresh_path(suffix), [next(self.numbers)])

    @rule(suffix=suffixes)
    def add_file(self, suffix):
        self.arrive(suffix)

    @rule(number=picks, then_update=st.booleans())
    def append(self, number, then_update):
        if log := pick(self.logs(), number):
            if len(self.holders(log)) > 1:
                self.update()  # Copies that part ways are related only through what is known.
            self.put(log, [*self.files[log], next(self.numbers)])
        if then_update:
            self.update()

    @rule(number=picks, keeps_original=st.booleans())
    def move_or_copy(self, number, keeps_original):
        if path := pick(self.files, number):
            copy = self.fresh_path("".join(path.suffixes))
            self.files[copy] = self.files[path] if keeps_original else self.files.pop(path)
            self.places[self.files[copy][0]].add(copy)
            (shutil.copy if keeps_original else shutil.move)(path, copy)
            self.has_lost_a_file |= not keeps_original

    @rule(number=picks)
    def touch(self, number):
        if path := pick(self.files, number):
            self.put(path, self.files[path])

    @rule(number=picks, suffix=st.sampled_from([".jsonl", ".jsonl.gz"]), grows=st.booleans())
    def rotate(self, number, suffix, grows):
        if (log := pick(self.logs(), number)) and len(self.holders(log)) == 1:
            self.put(self.fresh_path(suffix), self.files[log] + [next(self.numbers)] * grows)
            self.put(log, [next(self.numbers)])
            self.update()

    @rule(number=picks)
    def delete(self, number):
        if path := pick(self.files, number):
            self.update()
            path.unlink()
            del self.files[path]
            self.has_lost_a_file = True

    # The commands

    def published(self, result):
        self.versions[result.version] = State(dict(self.batch_of), self.bits)
        self.barred_at[result.version] = set(self.barred)

    def attempt(self, command, *arguments, **options):
        """None if it refuses for want of source files. A dry run must foretell the result."""
        try:
            foretold = command(*arguments, self.model, dry_run=True, **options)
        except streamnb.ModelError as error:
            assert "changed or gone" in str(error)
            assert self.has_lost_a_file
            event("refused")
            return None
        assert streamnb.info(self.model).version == max(self.versions)
        result = command(*arguments, self.model, **options)
        assert (result.counts_digest, result.changed) == (foretold.counts_digest, foretold.changed)
        return result

    def learn(self, chunks, name):
        self.batch_of |= {n: name for n in chunks if n not in self.batch_of | self.barred}

    def bar(self, chunks, how):
        for chunk in list(chunks):
            self.batch_of.pop(chunk, None)
            self.barred[chunk] = FORGOTTEN if self.barred.get(chunk) == FORGOTTEN else how

    @rule(bits=st.sampled_from([8, 24]), replace=st.just(True))
    def train(self, bits, replace):
        forgotten = {n: how for n, how in self.barred.items() if how == FORGOTTEN}
        if self.at_hand() <= forgotten.keys():
            return
        name = f"founding{next(self.numbers)}"
        options = {"hash_bits": bits, "tune": False, "batch": name}
        result = streamnb.train(self.inbox, self.model, replace=replace, **options)
        self.batch_of, self.barred, self.bits = {}, forgotten, bits
        self.learn(self.at_hand(), name)
        self.published(result)
        assert not streamnb.train(self.inbox, self.model, **options).published

    @rule()
    def update(self):
        name = f"update{next(self.numbers)}"
        result = streamnb.update(self.inbox, self.model, batch=name)
        self.learn(self.at_hand(), name)
        self.published(result)

    @rule(suffix=suffixes)
    def update_and_retry(self, suffix):
        self.arrive(suffix)
        self.update()
        assert not streamnb.update(self.inbox, self.model, on_changed="replace").published

    @rule(n_kept=st.integers(1, 2))
    def slide_window(self, n_kept):
        self.update()
        result = self.attempt(streamnb.update, self.inbox, keep_batches=n_kept)
        names = [b.name for b in result.batches if b.status == "aged out"]
        left = {name for name in self.batch_of.values() if not name.startswith("founding")}
        assert len(left - set(names)) == min(n_kept, len(left))
        self.bar([n for n, name in self.batch_of.items() if name in names], OUT)
        self.published(result)

    @rule(number=picks)
    def correct(self, number):
        self.update()
        path = pick(self.files, number)
        if not path or len(self.holders(path)) > 1 or not self.is_only_tenant(path):
            return
        old = self.files[path]
        is_founding = any(self.batch_of[chunk].startswith("founding") for chunk in old)
        name = f"{'founding' if is_founding else 'update'}{next(self.numbers)}"
        self.put(path, [next(self.numbers)])
        self.has_lost_a_file = True
        with pytest.raises(streamnb.ModelError, match="--on-changed replace"):
            streamnb.update(self.inbox, self.model)
        if result := self.attempt(streamnb.update, self.inbox, on_changed="replace", batch=name):
            self.bar(old, OUT)
            self.learn(self.files[path], name)
            self.published(result)
        else:
            self.put(path, old)

    def is_only_tenant(self, path):
        """Whether all of the file is learned, and no other path is known to have held it."""
        batches = streamnb.history(self.model).batches
        is_known = any(str(path) in b.files for b in batches if b.status == "learned")
        is_whole = self.batch_of.keys() >= set(self.files[path])
        return is_known and is_whole and self.places[self.files[path][0]] == {path}

    @rule(number=picks)
    def forget_batch(self, number):
        if name := pick(set(self.batch_of.values()), number):
            known = [state.batch_of for state in self.versions.values()]
            named = {n for batch_of in known for n in batch_of if batch_of[n] == name}
            if named != {n for n in self.batch_of if self.batch_of[n] == name}:
                return  # Its other parts have since gone to other batches, or been taken out.
            result = self.attempt(streamnb.forget, name)
            self.bar(named, FORGOTTEN)
            self.published(result)
            assert not streamnb.forget(name, self.model).published

    @rule(number=picks)
    def forget_file(self, number):
        if path := pick(self.files, number):
            if len(self.holders(path)) > 1:
                self.update()
            is_reused = any(path in p for n, p in self.places.items() if n != self.files[path][0])
            target = f"{path}@0" if is_reused else path
            if result := self.attempt(streamnb.forget, target):
                self.bar(self.files[path], FORGOTTEN)
                self.published(result)
                assert not streamnb.forget(target, self.model).published

    @rule(number=picks)
    def relearn(self, number):
        self.update()
        if path := pick(self.files, number):
            name = f"update{next(self.numbers)}"
            result = streamnb.update(path, self.model, relearn=True, on_changed="add", batch=name)
            self.barred = {n: how for n, how in self.barred.items() if n not in self.files[path]}
            self.learn(self.files[path], name)
            self.published(result)

    @rule(number=picks)
    def rollback(self, number):
        version = pick(self.versions, number)
        if result := self.attempt(streamnb.rollback, version):
            batch_of, self.bits = self.versions[version]
            self.bar(self.batch_of, OUT)
            self.barred |= {n: OUT for n in self.barred_at[version] if n not in self.barred}
            self.batch_of = {n: b for n, b in batch_of.items() if self.barred.get(n) != FORGOTTEN}
            self.barred = {n: how for n, how in self.barred.items() if n not in self.batch_of}
            self.published(result)

    @rule(suffix=suffixes, is_fork=st.booleans(), number=picks)
    def merge(self, suffix, is_fork, number):
        """The other model is trained apart, or is a copy that learns one file and forgets one."""
        self.update()
        other, dropped = self.root / f"other{next(self.numbers)}", []
        if is_fork:
            shutil.copytree(self.model, other)
        self.update_and_retry(".jsonl")
        path, name = self.arrive(suffix), f"{'update' if is_fork else 'founding'}{other.name}"
        if is_fork:
            streamnb.update(path, other, batch=name)
            if not self.has_lost_a_file and (unwanted := pick(self.files.keys() - {path}, number)):
                streamnb.forget(f"{unwanted}@0", other)
                dropped = self.files[unwanted]
        else:
            streamnb.train(path, other, hash_bits=self.bits, tune=False, batch=name)
        result = self.attempt(streamnb.merge, other)
        self.learn(self.files[path], name)
        self.bar(dropped, FORGOTTEN)
        self.published(result)
        assert not streamnb.merge(other, self.model).published

    @rule(n_kept=st.sampled_from([1, 3, 10]))
    def prune(self, n_kept):
        kept = streamnb.prune(self.model, keep_versions=n_kept).kept_versions
        self.versions = {number: self.versions[number] for number in kept}
        streamnb.verify(self.model)
        for number, state in self.versions.items():
            assert streamnb.info(self.model, at=number).counts_digest == self.expected(state)
        tables = (pq.read_table(path) for path in self.model.glob("spellings/*"))
        spelled = {word for table in tables for word in table.column(0).to_pylist()}
        assert not spelled & {f"own{n}x" for n, how in self.barred.items() if how == FORGOTTEN}

    # The check

    def expected(self, state):
        key = (frozenset(state.batch_of), state.hash_bits)
        if key not in self.digests and state.batch_of:
            frame = pa.Table.from_pylist(rows_of(state.batch_of))
            options = {"hash_bits": state.hash_bits, "tune": False, "dry_run": True}
            self.digests[key] = streamnb.train(frame, self.root / "fresh", **options).counts_digest
        return self.digests.get(key, CountTable.empty().digest())

    @invariant()
    def counts_equal_one_fresh_training(self):
        expected = self.expected(State(self.batch_of, self.bits))
        assert streamnb.info(self.model).counts_digest == expected


TestLife = Life.TestCase
TestLife.settings = settings(
    max_examples=300 if IS_LONG else 25, stateful_step_count=25, phases=[Phase.generate]
)
