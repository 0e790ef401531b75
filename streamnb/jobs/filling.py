"""Bring a directory of predictions up to date, scoring only what is missing or changed."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from streamnb import locations
from streamnb.errors import InputError, OutputError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.inputs import Inputs, check_visible, list_bad_rows
from streamnb.jobs.parts import SMALL_BYTES, Account, Part, file_parts, plan_files
from streamnb.jobs.predicting import Predicting, provenance_of
from streamnb.jobs.recognition import run_for_files
from streamnb.options.commands import TakesInput
from streamnb.outputs.columns import Passed, output_name
from streamnb.outputs.run_directory import BAD_ROWS, SUCCESS, Plan, PlannedPart, RunDirectory
from streamnb.outputs.writers import read_metadata, writing
from streamnb.sources.columns import common_type
from streamnb.sources.content import measure
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Partition, Slice
from streamnb.sources.reports import FileReport, report_by_file
from streamnb.store.checkpoints import key_of

_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Filled:
    plan: Plan
    account: Account
    """Of the whole directory."""
    scored: int
    """Documents that this run labelled."""
    bad_rows_file: str | None


@dataclass
class Filler:
    directory: RunDirectory
    inputs: Inputs
    options: TakesInput
    runner: Runner
    overwrite: bool

    def fill(self, predicting: Predicting, files: Sequence[InputFile]) -> Filled:
        self.directory.check_is_ours()
        scored = 0
        for attempt in range(_MOST_ROUNDS):
            # Another run has changed the plan, and may have seen files that this one has not.
            files = self.inputs.find().files if attempt else files
            number, current = self.directory.newest_plan()
            predicting = replace(predicting, passed=_agreed_types(predicting, current))
            plan = self._revise(current, predicting, files)
            if plan != current and not self.directory.claim(number := number + 1, plan):
                continue
            present = self.directory.tidy(number, plan)
            if not plan.is_complete or len(present) < len(plan.parts):
                plan, n_scored = self._score(plan, present, predicting)
                scored += n_scored
                if not self.directory.claim(number := number + 1, plan):
                    continue
                self.directory.tidy(number, plan)
            account = _account_of(plan)
            bad_rows_file = self._list_bad_rows(
                _file_reports(plan, account, predicting), scored > 0
            )
            self.directory.mark_success(number)
            return Filled(plan, account, scored, bad_rows_file)
        raise OutputError(f"Other runs kept changing {self.directory.location}. Try again later.")

    def _revise(
        self, current: Plan | None, predicting: Predicting, files: Sequence[InputFile]
    ) -> Plan:
        """Keep every part whose files are as they were, and plan new parts for the rest."""
        passed = predicting.passed
        empty = Plan(
            **provenance_of(predicting.model)._asdict(),
            options=predicting.identity,
            columns=base64.b64encode(pa.schema(passed.types).serialize()).decode(),
            id_column=passed.id and output_name(passed.id.name),
            files={},
            digests={},
            parts=(),
        )
        if current and not self.overwrite:
            self._check_nothing_is_lost(current, empty, files)
        is_reusable = current and all(
            getattr(current, name) == getattr(empty, name)
            for name in ("model_id", "options", "columns")
        )
        old = current if current and is_reusable else empty
        same = self._unchanged(old, files)
        kept = [
            part for part in old.parts if part.slices and all(s[0] in same for s in part.slices)
        ]
        broken = (part for part in old.parts if not all(s[0] in same for s in part.slices))
        due = [Slice(same[s[0]], *s, True) for part in broken for s in part.slices if s[0] in same]
        known, first = {file.path for file in same.values()}, max(old.files, default=-1) + 1
        new = dict(enumerate((file for file in files if file.path not in known), first))
        due += [Slice(file, number, digested=True) for number, file in new.items()]
        if old.parts and not due and same == old.files:
            return old
        places = {file.path: place for place, file in enumerate(files)}
        due.sort(key=lambda part: (places[part.file.path], part.start))
        partitions = plan_files(due, self.options.partition_mb, SMALL_BYTES) or (
            [] if kept else [()]
        )
        after = max((int(part.name.split("-")[1]) for part in kept), default=-1) + 1
        parts = [
            _planned(number, partition, empty) for number, partition in enumerate(partitions, after)
        ]
        digests = {number: old.digests[number] for number in same if number in old.digests}
        return empty.model_copy(
            update={"files": same | new, "digests": digests, "parts": (*kept, *parts)}
        )

    def _check_nothing_is_lost(
        self, current: Plan, wanted: Plan, files: Sequence[InputFile]
    ) -> None:
        dropped = {file.path for file in current.files.values()} - {file.path for file in files}
        if current.model_id != wanted.model_id:
            what = f"the predictions of version {current.model_version} of {current.model}"
        elif current.options != wanted.options:
            what = "predictions made with other options"
        elif dropped:
            what = f"predictions for other inputs ({some(sorted(dropped), 3)})"
        else:
            return
        raise OutputError(
            f"{self.directory.location} holds {what}. To replace them, give --overwrite."
        )

    def _unchanged(self, plan: Plan, files: Sequence[InputFile]) -> dict[int, InputFile]:
        now = {file.path: file for file in files}
        alike = {
            n: now[f.path]
            for n, f in plan.files.items()
            if f.path in now and now[f.path].size == f.size
        }
        touched = [n for n, file in alike.items() if file != plan.files[n] and n in plan.digests]
        calls = [partial(measure, alike[number]) for number in touched]
        results = run_for_files(calls, [alike[n] for n in touched], self.runner, reads_whole=True)
        intact = {
            n for n, found in zip(touched, results, strict=True) if found.digest == plan.digests[n]
        }
        return {n: file for n, file in alike.items() if file == plan.files[n] or n in intact}

    def _score(self, plan: Plan, present: set[str], predicting: Predicting) -> tuple[Plan, int]:
        """Returns the plan as complete, and how many documents it took."""
        accounts = {
            part.name: part.account or self._saved_account(part)
            for part in plan.parts
            if part.name in present
        }
        due = [part for part in plan.parts if not accounts.get(part.name)]
        if due:
            locations.remove(self.directory.path(SUCCESS))
            plan_file = next(name for name in self.directory.names() if name.endswith(".json"))
            check_visible(self.runner, [self.directory.path(plan_file)])
        partitions = [tuple(Slice(plan.files[s[0]], *s, True) for s in part.slices) for part in due]
        steps = [
            part.step(partial(_write_part, predicting, self.directory.path(planned.name)))
            for planned, part in zip(due, file_parts(partitions, self.runner), strict=True)
        ]
        try:
            results = self.runner.compute("Classifying", steps)
            accounts |= {
                part.name: account.to_json() for part, account in zip(due, results, strict=True)
            }
            parts = tuple(
                part.model_copy(update={"account": accounts[part.name]}) for part in plan.parts
            )
            done = plan.model_copy(update={"parts": parts, "is_complete": True})
            reports = _file_reports(done, _account_of(done), predicting)
        except InputError:
            if not present:  # Nothing here is older than this run, so leave no half-made output.
                self.directory.delete()
            raise
        digests = {number: report.digest for number, report in reports.items()}
        return done.model_copy(update={"digests": digests}), sum(a.documents for a in results)

    def _saved_account(self, part: PlannedPart) -> dict[str, Any] | None:
        return (read_metadata(self.directory.path(part.name)) or {}).get("account")

    def _list_bad_rows(self, reports: dict[int, FileReport], has_changed: bool) -> str | None:
        rows, default = (
            [row for r in reports.values() for row in r.bad_rows],
            self.directory.path(BAD_ROWS),
        )
        if not rows:
            locations.remove(default)
        if rows and not has_changed and not self.options.bad_rows and locations.entry(default):
            return default
        return list_bad_rows(rows, self.options, default)


def _agreed_types(predicting: Predicting, current: Plan | None) -> Passed:
    """Types only widen from run to run, so that the parts already there keep their use."""
    passed = predicting.passed
    if not current or current.options != predicting.identity:
        return passed
    before = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(current.columns)))
    wider = {
        f.name: common_type({f.type, passed.types[f.name]})
        for f in before
        if f.name in passed.types
    }
    return replace(passed, types={**passed.types, **wider})


def _planned(number: int, partition: Partition, plan: Plan) -> PlannedPart:
    key = key_of(plan.model_id, plan.options, plan.columns, partition)[:12]
    slices = tuple((part.number, part.start, part.end, part.starts_line) for part in partition)
    return PlannedPart(name=f"part-{number:05}-{key}.parquet", slices=slices)


def _account_of(plan: Plan) -> Account:
    return Account.total(Account.from_json(part.account) for part in plan.parts if part.account)


def _file_reports(plan: Plan, account: Account, predicting: Predicting) -> dict[int, FileReport]:
    wholes = [Slice(file, number) for number, file in plan.files.items()]
    return report_by_file(account.reports, wholes, predicting.request.fields)


def _write_part(predicting: Predicting, location: str, part: Part) -> Account:
    account, notes = Account(), dict[str, Any]()
    with writing(location, predicting.schema, provenance_of(predicting.model), notes) as write:
        for batch in predicting.batches(part, account):
            write(batch)
        notes["account"] = account.to_json()
    return account
