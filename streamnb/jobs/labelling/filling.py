"""Bring a directory of predictions up to date, scoring only what is missing or changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamnb import locations
from streamnb.errors import InputError, OutputError, StreamnbError, UsageError
from streamnb.jobs.labelling.classification import Classification
from streamnb.jobs.labelling.passing import widening
from streamnb.jobs.labelling.predicting import Predicting, provenance_of
from streamnb.jobs.labelling.revising import (
    check_nothing_is_lost,
    empty_plan,
    is_same_job,
    revise,
    slices_of,
)
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.bad_rows import list_bad_rows
from streamnb.jobs.reading.checks import check_visible, watching
from streamnb.jobs.reading.parts import Part, file_parts
from streamnb.outputs.column_types import widest
from streamnb.outputs.columns import Passed
from streamnb.outputs.run_directory import BAD_ROWS, Plan, PlannedPart, RunDirectory
from streamnb.outputs.writers import read_metadata, writing
from streamnb.sources.fields import Field
from streamnb.sources.planning import Slice
from streamnb.sources.reports import FileReport, report_by_file

_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Filled:
    plan: Plan
    account: Account
    """Of the whole directory."""
    scored: int
    """Documents that this run labelled."""
    bad_rows_file: str | None


class _UnwantedPartError(StreamnbError):
    """Another run has made a plan without the part that was being written."""


def fill(job: Classification, directory: RunDirectory, overwrite: bool) -> Filled:
    if not job.inputs.paths:
        raise UsageError(
            "A directory of parts needs files as input. Write to a .parquet or .jsonl file."
        )
    directory.check_is_ours()
    filler = _Filler(job, directory, overwrite)
    try:
        return filler.as_it_is() or widening(job.passed, filler.fill)
    except StreamnbError as error:
        filler.remove_unwanted_parts()
        # Parts are worth keeping after a failure that a rerun may get past, as of a cluster.
        if isinstance(error, InputError) or not directory.parts():
            filler.withdraw()
        raise


class _Filler:
    def __init__(self, job: Classification, directory: RunDirectory, overwrite: bool) -> None:
        self._job, self._directory, self._overwrite = job, directory, overwrite
        self._found = directory.newest_plan()
        self._claimed: dict[int, Plan] = {}
        self._scored = 0

    def as_it_is(self) -> Filled | None:
        """If nothing is due, which is found without opening an input or the model's tables."""
        number, plan = self._found
        is_current = (
            plan is not None
            and plan.is_complete
            and (plan.model_id, plan.options) == (self._job.model.id, self._job.identity)
            and set(plan.files.values()) == set(self._job.files)
        )
        return self._conclude(number, plan) if plan and is_current else None

    def fill(self, passed: Passed) -> Filled:
        job, files = self._job, self._job.files
        for _ in range(_MOST_ROUNDS):
            number, current = self._directory.newest_plan()
            predicting = job.predicting(_agreed_types(passed, current, job.identity))
            empty = empty_plan(predicting)
            # Two runs that each overwrote the other would never end.
            if current and self._claimed and not is_same_job(current, empty):
                raise OutputError(f"Another run has taken over {self._directory.location}.")
            if current and not self._overwrite:
                check_nothing_is_lost(self._directory.location, current, empty, files)
            plan = revise(current, empty, files, job.options.partition_mb, job.runner)
            is_done = plan.is_complete and plan == current
            filled = self._conclude(number, plan) if is_done else None
            if filled := filled or self._carry_out(number + 1, plan, predicting):
                return filled
            # Another run has changed the plan, and may have seen files that this one has not.
            files = job.inputs.find().files
        raise OutputError(f"Other runs kept changing {self._directory.location}. Try again later.")

    def remove_unwanted_parts(self) -> None:
        """One may have appeared just after another run's plan took over."""
        if self._claimed:
            number, plan = self._directory.newest_plan()
            if plan:
                self._directory.tidy(number, plan)

    def withdraw(self) -> None:
        """Put the directory back as it was found, if that can be done and no other run has come."""
        first, found = self._found
        last = max(self._claimed, default=first)
        if not self._claimed or last - first != len(self._claimed):
            return
        if found is None:
            self._directory.withdraw(last, self._claimed[last])
        elif self._is_whole(found) and self._directory.claim(last + 1, found):
            self._directory.tidy(last + 1, found)
            self._directory.mark_success(last + 1)

    def _is_whole(self, plan: Plan) -> bool:
        return plan.is_complete and self._directory.parts() >= {part.name for part in plan.parts}

    def _carry_out(self, number: int, plan: Plan, predicting: Predicting) -> Filled | None:
        """None if another run got in between."""
        present = self._directory.parts()
        accounts = {p.name: self._saved_account(p) for p in plan.parts if p.name in present}
        due = [part for part in plan.parts if not accounts.get(part.name)]
        if due:
            # Claimed even if it is the newest plan already, so that its maker knows of this run.
            if not self._claim(number, plan.model_copy(update={"is_complete": False})):
                return None
            self._directory.tidy(number, plan)
            check_visible(self._job.runner, [self._directory.plan_path(number)])
            try:
                accounts |= self._score(number, plan, due, predicting)
            except _UnwantedPartError:
                return None
            number += 1
        plan = _completed(plan, accounts, predicting.request.fields)
        return self._conclude(number, plan) if self._claim(number, plan) else None

    def _claim(self, number: int, plan: Plan) -> bool:
        if is_won := self._directory.claim(number, plan):
            self._claimed[number] = plan
        return is_won

    def _saved_account(self, part: PlannedPart) -> dict[str, Any] | None:
        return part.account or (read_metadata(self._directory.path(part.name)) or {}).get("account")

    def _score(
        self, number: int, plan: Plan, due: list[PlannedPart], predicting: Predicting
    ) -> dict[str, dict[str, Any]]:
        """Write the parts, and return the account of each by its name."""
        partitions = [slices_of(part, plan.files) for part in due]
        write_part = partial(_write_part, predicting, self._directory, number)
        steps = [
            part.step(partial(write_part, planned.name))
            for planned, part in zip(due, file_parts(partitions, self._job.runner), strict=True)
        ]
        with watching(list({piece.file for partition in partitions for piece in partition})):
            accounts = self._job.runner.compute("Classifying", steps)
        self._scored += sum(account.documents for account in accounts)
        return {part.name: account.to_json() for part, account in zip(due, accounts, strict=True)}

    def _conclude(self, number: int, plan: Plan) -> Filled | None:
        """None if a part of this complete plan is gone. Writes only what is not there."""
        if len(self._directory.tidy(number, plan)) < len(plan.parts):
            return None
        bad_rows_file = self._list_bad_rows(plan)
        self._directory.mark_success(number)
        account = _account_of(plan)
        return Filled(plan, account, min(self._scored, account.documents), bad_rows_file)

    def _list_bad_rows(self, plan: Plan) -> str | None:
        options, default = self._job.options, self._directory.path(BAD_ROWS)
        rows = [row for report in _file_reports(plan, ()).values() for row in report.bad_rows]
        location = locations.absolute(options.bad_rows) if options.bad_rows else default
        if rows and not self._claimed and locations.entry(location):
            return location
        if self._claimed:
            locations.remove(default)
        return list_bad_rows(rows, options, default)


def _agreed_types(passed: Passed, current: Plan | None, identity: dict[str, Any]) -> Passed:
    """Types only widen from run to run, so that the parts already there keep their use."""
    if not current or current.options != identity:
        return passed
    for name, kind in current.column_types.items():
        passed = passed.widened(name, widest([kind, passed.types.get(name, kind)]))
    return passed


def _completed(plan: Plan, accounts: dict[str, Any], fields: Sequence[Field]) -> Plan:
    """Raises if a whole file lacked one of the fields."""
    parts = tuple(part.model_copy(update={"account": accounts[part.name]}) for part in plan.parts)
    plan = plan.model_copy(update={"parts": parts, "is_complete": True})
    digests = {number: report.digest for number, report in _file_reports(plan, fields).items()}
    return plan.model_copy(update={"digests": digests})


def _account_of(plan: Plan) -> Account:
    return Account.total(Account.from_json(part.account) for part in plan.parts if part.account)


def _file_reports(plan: Plan, fields: Sequence[Field]) -> dict[int, FileReport]:
    wholes = [Slice(file, number) for number, file in plan.files.items()]
    return report_by_file(_account_of(plan).reports, wholes, fields)


def _write_part(
    predicting: Predicting, directory: RunDirectory, plan_number: int, name: str, part: Part
) -> Account:
    """The part keeps its own account, from which a rerun resumes."""
    account, notes = Account(), dict[str, Any]()
    location = directory.path(name)
    with writing(location, predicting.schema, provenance_of(predicting.model), notes) as write:
        for batch in predicting.batches(part, account):
            write(batch)
        notes["account"] = account.to_json()
        if not directory.wants(name, plan_number):
            raise _UnwantedPartError
    return account
