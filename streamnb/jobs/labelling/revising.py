"""Plan a directory of predictions anew, keeping every part whose files are as they were."""

from collections.abc import Sequence
from functools import partial

from streamnb.errors import OutputError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.labelling.predicting import Predicting, provenance_of
from streamnb.jobs.reading.parts import SMALL_BYTES, plan_files
from streamnb.jobs.reading.per_file import run_for_files
from streamnb.outputs.columns import output_name
from streamnb.outputs.run_directory import Plan, PlannedPart, spell_types
from streamnb.sources.content import measure
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Partition, Slice
from streamnb.store.checkpoints import key_of


def empty_plan(predicting: Predicting) -> Plan:
    passed = predicting.passed
    return Plan(
        **provenance_of(predicting.model)._asdict(),
        options=predicting.identity,
        columns=spell_types(passed.types),
        id_column=output_name(passed.id.name) if passed.id else None,
        files={},
        digests={},
        parts=(),
    )


def is_same_job(one: Plan, other: Plan) -> bool:
    return (one.model_id, one.options) == (other.model_id, other.options)


def check_nothing_is_lost(
    location: str, current: Plan, wanted: Plan, files: Sequence[InputFile]
) -> None:
    dropped = {file.path for file in current.files.values()} - {file.path for file in files}
    if not current.parts:
        return
    if current.model_id != wanted.model_id:
        what = f"the predictions of version {current.model_version} of {current.model}"
    elif current.options != wanted.options:
        what = "predictions made with other options"
    elif dropped:
        what = f"predictions for other inputs ({some(sorted(dropped), 3)})"
    else:
        return
    raise OutputError(f"{location} holds {what}. To replace them, give --overwrite.")


def revise(
    current: Plan | None,
    empty: Plan,
    files: Sequence[InputFile],
    partition_mb: float | None,
    runner: Runner,
) -> Plan:
    """The plan for `files`, with the model, options and columns of `empty`."""
    is_reusable = current and is_same_job(current, empty) and current.columns == empty.columns
    old = current if current and is_reusable else empty
    same = _unchanged(old, files, runner)
    known = {file.path for file in same.values()}
    unknown = (file for file in files if file.path not in known)
    new = dict(enumerate(unknown, max(old.files, default=-1) + 1))
    if old.parts and not new and same.keys() == old.files.keys():
        return old.model_copy(update={"files": same})

    kept, due = [], [Slice(file, number, digested=True) for number, file in new.items()]
    for part in old.parts:
        survivors = slices_of(part, same)
        if survivors and len(survivors) == len(part.slices):
            kept.append(part)
        else:
            due += survivors
    places = {file.path: place for place, file in enumerate(files)}
    due.sort(key=lambda piece: (places[piece.file.path], piece.start))
    partitions = plan_files(due, partition_mb, SMALL_BYTES, runner)
    if not kept and not partitions:
        partitions = [()]  # With no part at all, readers would find no schema.
    first = max((int(part.name.split("-")[1]) for part in kept), default=-1) + 1
    parts = [_planned(n, partition, empty) for n, partition in enumerate(partitions, first)]
    digests = {number: old.digests[number] for number in same if number in old.digests}
    return empty.model_copy(
        update={"files": same | new, "digests": digests, "parts": (*kept, *parts)}
    )


def slices_of(part: PlannedPart, files: dict[int, InputFile]) -> Partition:
    """Those of the part's slices whose files are given."""
    return tuple(
        Slice(files[number], number, start, end, starts_line, digested=True)
        for number, start, end, starts_line in part.slices
        if number in files
    )


def _unchanged(plan: Plan, files: Sequence[InputFile], runner: Runner) -> dict[int, InputFile]:
    """The plan's files that have the same content, as they are now. Touched ones are read."""
    now = {file.path: file for file in files}
    same, touched = {}, {}
    for number, planned in plan.files.items():
        file = now.get(planned.path)
        if file == planned:
            same[number] = planned
        elif file and file.size == planned.size and number in plan.digests:
            touched[number] = file
    calls = [partial(measure, file) for file in touched.values()]
    measured = run_for_files(calls, list(touched.values()), runner, reads_whole=True)
    for (number, file), found in zip(touched.items(), measured, strict=True):
        if found.digest == plan.digests[number]:
            same[number] = file
    return same


def _planned(number: int, partition: Partition, plan: Plan) -> PlannedPart:
    key = key_of(plan.model_id, plan.options, plan.columns, partition)[:12]
    slices = tuple((piece.number, piece.start, piece.end, piece.starts_line) for piece in partition)
    return PlannedPart(name=f"part-{number:05}-{key}.parquet", slices=slices)
