"""The scheduled job: label what is due, and report whose label changed."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from streamnb import locations
from streamnb.errors import MissingFileError, OutputError, StreamnbError
from streamnb.execution import running
from streamnb.jobs.classify import Classified
from streamnb.jobs.command import command
from streamnb.jobs.labelling.classification import Classification
from streamnb.jobs.labelling.filling import fill
from streamnb.jobs.labelling.predicting import provenance_of
from streamnb.options.commands import ReclassifyOptions
from streamnb.outputs.changes import Run, changes_schema, compare_runs
from streamnb.outputs.run_directory import RunDirectory
from streamnb.outputs.writers import Provenance, read_metadata, writing
from streamnb.store.checkpoints import key_of
from streamnb.store.directory import ModelDirectory

_RUN = re.compile(r"v(\d{6,})")


@dataclass(frozen=True)
class Move:
    previous: str | None
    prediction: str | None
    documents: int


@dataclass(frozen=True, kw_only=True)
class Reclassified(Classified):
    """The comparison is with the newest complete run of another version, if there is one."""

    previous_version: int | None = None
    changes_file: str | None = None
    changed: int = 0
    unchanged: int = 0
    added: int = 0
    removed: int = 0
    moves: list[Move] = field(default_factory=list)
    deleted_runs: list[int] = field(default_factory=list)


@command(ReclassifyOptions)
def reclassify(options: ReclassifyOptions) -> Reclassified:
    root = locations.absolute(options.output)
    with running(options) as runner:
        job = Classification(options, runner, root)
        _check_is_ours(root)
        model, directory = job.model.stored.directory, _run_directory(root, job.model.version)
        try:
            filled = fill(job, directory, overwrite=True)
        except StreamnbError:
            _name_latest(root, model)  # The run that it names may now be incomplete.
            locations.remove_if_empty(root)
            raise
    runs = _complete_runs(root, model.versions().newest, 2)
    others = [run for version, run in runs.items() if version != job.model.version]
    comparison = {}
    if others:
        location = f"{root}/changes/v{job.model.version:06}.parquet"
        comparison = _compare(
            others[-1], Run(directory, filled.plan), location, provenance_of(job.model)
        )
    _name_latest(root, model)
    deleted = _delete_old_runs(root, options.keep_runs, job.model.version)
    summary = job.summary(directory.location, filled.account, filled.scored, filled.bad_rows_file)
    return Reclassified(**summary, **comparison, deleted_runs=deleted)


def _check_is_ours(root: str) -> None:
    names = [name for name in locations.names_in(root) if not name.startswith(".")]
    if locations.entry(root) or (names and not any(map(_RUN.fullmatch, names))):
        raise OutputError(f"{root} is not a directory of runs. Give --output a new or empty one.")


def _run_directory(root: str, version: int) -> RunDirectory:
    return RunDirectory(f"{root}/v{version:06}")


def _versions_in(root: str) -> list[int]:
    return sorted(int(match[1]) for match in map(_RUN.fullmatch, locations.names_in(root)) if match)


def _complete_runs(root: str, newest_version: int, most: int) -> dict[int, Run]:
    """The newest few, oldest first. Later numbers are those of a model that was deleted."""
    runs: dict[int, Run] = {}
    for version in reversed(_versions_in(root)):
        if len(runs) == most:
            break
        directory = _run_directory(root, version)
        if version <= newest_version and (plan := directory.complete_plan()):
            runs = {version: Run(directory, plan), **runs}
    return runs


def _compare(previous: Run, current: Run, location: str, provenance: Provenance) -> dict[str, Any]:
    """Write the changes file, unless it already compares these very runs."""
    key = key_of([[part.name for part in run.plan.parts] for run in (previous, current)])
    notes = read_metadata(location) or {}
    if notes.get("runs") != key:
        notes = {"runs": key}
        try:
            with writing(location, changes_schema(current), provenance, notes) as write:
                found = compare_runs(previous, current, write)
                moves = sorted(found.moves.items(), key=lambda move: (-move[1], str(move[0])))
                notes["summary"] = {
                    **vars(found),
                    "previous_version": previous.plan.model_version,
                    "changed": found.moves.total(),
                    "moves": [[*pair, count] for pair, count in moves],
                }
        except MissingFileError as error:
            raise OutputError(f"{error} Another run may have replaced it. Run again.") from error
    summary = notes["summary"]
    return {
        **summary,
        "changes_file": location,
        "moves": [Move(*move) for move in summary["moves"]],
    }


def _name_latest(root: str, model: ModelDirectory) -> None:
    """Checked again after writing, in case a newer run finished in between."""
    location = f"{root}/latest.json"
    while runs := _complete_runs(root, model.versions().newest, 1):
        ((version, run),) = runs.items()
        latest = {
            "version": version,
            "path": f"v{version:06}",
            "model": run.plan.model,
            "model_id": run.plan.model_id,
        }
        data = json.dumps(latest, indent=2).encode() + b"\n"
        if locations.entry(location) and locations.read(location) == data:
            return
        locations.write(location, data)


def _delete_old_runs(root: str, n_kept: int | None, own_version: int) -> list[int]:
    """Abandoned runs go too, once they are older than every run that is kept."""
    kept = list(_complete_runs(root, own_version, n_kept)) if n_kept else []
    if len(kept) != n_kept:
        return []
    older = [version for version in _versions_in(root) if version < kept[0]]
    doomed = [version for version in older if not _run_directory(root, version).may_be_filling()]
    for version in doomed:
        _run_directory(root, version).delete()
    return doomed
