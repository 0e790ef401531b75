"""A directory of prediction parts, which a rerun completes and overlapping runs share.

Its plan is a numbered file that is created only if absent, as a model's manifest is. A run
acts only on the newest plan, and builds its own on that one.
"""

import base64
import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from streamnb import locations
from streamnb.errors import MissingFileError, OutputError, StorageError
from streamnb.sources.files import InputFile
from streamnb.store.directory import GRACE_SECONDS
from streamnb.store.records import Record

SUCCESS, BAD_ROWS = "_SUCCESS", "_bad_rows.jsonl"
_PLAN = re.compile(r"_streamnb-(\d+)\.json")
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{12}\.parquet")


class PlannedPart(Record):
    name: str
    slices: tuple[tuple[int, int, int | None, bool], ...]
    """Each is a file's number, a start, an end, and whether a line starts there."""
    account: dict[str, Any] | None = None


class Plan(Record):
    format_version: int = 1
    writer: str = ""
    model: str
    model_id: str
    model_version: int
    options: dict[str, Any]
    columns: str
    """The passed-through columns' Arrow schema, in base64."""
    id_column: str | None
    files: dict[int, InputFile]
    digests: dict[int, str]
    """Known once the run is complete."""
    parts: tuple[PlannedPart, ...]
    is_complete: bool = False

    @property
    def column_types(self) -> dict[str, pa.DataType]:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.columns)))
        return {field.name: field.type for field in schema}


def spell_types(types: Mapping[str, pa.DataType]) -> str:
    """For `Plan.columns`."""
    return base64.b64encode(pa.schema(sorted(types.items())).serialize()).decode()


class RunDirectory:
    def __init__(self, location: str) -> None:
        self.location = location

    def path(self, name: str) -> str:
        return f"{self.location}/{name}"

    def names(self) -> list[str]:
        return locations.names_in(self.location)

    def parts(self) -> set[str]:
        return set(filter(_PART.fullmatch, self.names()))

    def newest_plan(self) -> tuple[int, Plan | None]:
        while number := self._newest_number():
            try:
                return number, Plan.model_validate_json(locations.read(self.plan_path(number)))
            except MissingFileError:  # A newer plan has just taken its place.
                continue
            except ValidationError:
                raise OutputError(
                    f"{self.plan_path(number)} is damaged, or from a newer streamnb. "
                    "Delete the directory, or use another."
                ) from None
        return 0, None

    def complete_plan(self) -> Plan | None:
        plan = self.newest_plan()[1]
        return plan if plan and plan.is_complete and locations.entry(self.path(SUCCESS)) else None

    def may_be_filling(self) -> bool:
        """Whether it is unfinished, and a run began on it lately enough to be at work still."""
        plan_file = locations.entry(self.plan_path(self._newest_number()))
        is_recent = plan_file is not None and time.time() - plan_file.modified < GRACE_SECONDS
        return is_recent and not self.complete_plan()

    def check_is_ours(self) -> None:
        names = [name for name in self.names() if not name.startswith(".")]
        # Parts without a plan are from workers that outlived their run.
        is_ours = any(map(_PLAN.fullmatch, names)) or all(map(_PART.fullmatch, names))
        if locations.entry(self.location) or not is_ours:
            raise OutputError(
                f"{self.location} holds files that streamnb did not write, which it will not "
                "delete or mix with its own. Give --output a new or empty directory."
            )

    def claim(self, number: int, plan: Plan) -> bool:
        """Make this the newest plan. False if another run was first."""
        data = plan.model_copy(update={"writer": secrets.token_hex(8)}).model_dump_json().encode()
        try:
            is_created = locations.create(self.plan_path(number), data)
        except StorageError:
            if self._newest_number() <= number:
                raise
            return False  # The plan that was in the way has itself been tidied away since.
        if not is_created or self._newest_number() != number:
            return False
        if not plan.is_complete:
            locations.remove(self.path(SUCCESS))
        return True

    def tidy(self, number: int, plan: Plan) -> set[str]:
        """Delete what the plan has no use for. Returns the parts that are there."""
        # Listed first: whatever a newer plan's run writes then cannot be in the list.
        names, wanted = self.names(), {part.name for part in plan.parts}
        if self._newest_number() == number:
            for name in names:
                is_old_plan = (match := _PLAN.fullmatch(name)) and int(match[1]) < number
                if is_old_plan or (_PART.fullmatch(name) and name not in wanted):
                    locations.remove(self.path(name))
        locations.remove_abandoned(self.location)
        return wanted.intersection(names)

    def wants(self, name: str, number: int) -> bool:
        """Whether a part of plan `number` is in the newest plan too."""
        if locations.entry(self.plan_path(number)):  # A newer plan's run would have tidied it away.
            return True
        plan = self.newest_plan()[1]
        return plan is None or any(part.name == name for part in plan.parts)

    def mark_success(self, number: int) -> None:
        if not locations.entry(self.path(SUCCESS)):
            locations.write(self.path(SUCCESS), b"")
        newest, plan = self.newest_plan()
        if newest != number and not (plan and plan.is_complete):
            locations.remove(self.path(SUCCESS))

    def withdraw(self, number: int, plan: Plan) -> None:
        """Undo a directory whose newest plan is `number`, unless another run has joined it."""
        empty = plan.model_copy(update={"files": {}, "digests": {}, "parts": ()})
        if self.claim(number + 1, empty):
            self.tidy(number + 1, empty)
            locations.remove(self.plan_path(number + 1))
            locations.remove_if_empty(self.location)

    def delete(self) -> None:
        """The plans go last, so that a directory that is left half deleted is still known."""
        names = self.names()
        ours = [
            name
            for name in names
            if _PART.fullmatch(name) or name.endswith(locations.TEMPORARY_SUFFIX)
        ]
        for name in (SUCCESS, BAD_ROWS, *ours, *filter(_PLAN.fullmatch, names)):
            locations.remove(self.path(name))
        locations.remove_if_empty(self.location)

    def _newest_number(self) -> int:
        return max(
            (int(match[1]) for match in map(_PLAN.fullmatch, self.names()) if match), default=0
        )

    def plan_path(self, number: int) -> str:
        return self.path(f"_streamnb-{number:06}.json")
