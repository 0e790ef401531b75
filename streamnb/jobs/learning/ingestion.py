"""From inputs to a draft that has learned what is new in them."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import mmh3

from streamnb import locations
from streamnb.errors import InputError, ModelError, UsageError
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.lineage import record_earlier_copies
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.identity.recognition import Seen, recognise
from streamnb.jobs.learning.intake import Intake, Triage
from streamnb.jobs.learning.removal import Remover
from streamnb.jobs.learning.resuming import discard_overtaken
from streamnb.jobs.reading.bad_rows import list_bad_rows
from streamnb.jobs.reading.inputs import Inputs
from streamnb.options.commands import Learns
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.listing import Listing
from streamnb.sources.selection import Selection
from streamnb.store.draft import Draft, now
from streamnb.store.ledger import Entry, Ledger, batch_id
from streamnb.store.records import KEPT_OUT, Sighting

if TYPE_CHECKING:
    from streamnb.jobs.learning.learner import Harvest, Learner


class Ingestion:
    """One `train` or `update`. Each attempt at publishing calls `plan`, then perhaps `learn`."""

    inputs: Inputs
    intake: Intake
    harvest: "Harvest | None"

    def __init__(
        self, options: Learns, runner: Runner, shard: tuple[int, int] | None = None
    ) -> None:
        self._options, self._runner, self._shard = options, runner, shard
        self._given = Inputs.of(options.inputs, InputOptions())
        self._listing, self._seen = Listing(), list[Seen]()
        self._has_stream_to_learn = False

    @cached_property
    def _learner(self) -> "Learner":
        from streamnb.jobs.learning.learner import (
            Learner,  # A run with nothing new needs no kernels.
        )

        return Learner(self._options, self._runner)

    @property
    def has_news(self) -> bool:
        return bool(self.intake.new or self.intake.replaced or self._has_stream_to_learn)

    def plan(
        self, draft: Draft, ledger: Ledger, read_as: InputOptions, on_changed: str, is_update: bool
    ) -> None:
        self.inputs, self.harvest = self._given.read_as(read_as), None
        if self._options.bad_rows:
            self.inputs.check_apart("--bad-rows file", locations.absolute(self._options.bad_rows))
        if not self.inputs.paths:
            self.intake = self._plan_stream(draft, ledger, on_changed, is_update)
            return
        self.inputs.check_apart("model", draft.directory.location)
        self._listing = self.inputs.find(may_be_empty=is_update)
        files = [file for file in self._listing.files if self._is_in_shard(file.path)]
        sightings = draft.directory.sightings()
        waits = is_update or read_as.on_bad_row == "skip"
        self._seen = recognise(files, ledger, sightings, self._runner, waits)
        triage = Triage(ledger, sightings, Selection.of(read_as), on_changed, self._options.relearn)
        self.intake = triage.sort(self._seen)
        known = {seen.file.path for seen in self._seen}
        # A log whose first line is not finished has no content yet.
        unseen = (file for file in files if file.path not in known)
        self.intake.waiting += [file.path for file in unseen if file.size and file.is_plain]

    def has_rows_to_learn(self, draft: Draft) -> bool:
        """Files with no rows are never recorded, so they always look new."""
        if self.intake.replaced or self._has_stream_to_learn:
            return True
        return bool(self.intake.new) and self._learner.any_rows(
            self.intake.new, draft.recipe, self.inputs.options
        )

    def originals(self, draft: Draft) -> Originals:
        return Originals(draft, self._runner, self._seen)

    def learn(self, draft: Draft) -> "Harvest":
        remover = Remover(draft, self._runner, self.originals(draft))
        try:
            remover.take_out(self.intake.relearned, "superseded")
            remover.take_out(self.intake.replaced, "replaced")
            if self._has_stream_to_learn:
                corrects_founding = any(entry.batch.founding for entry in self.intake.replaced)
                self.harvest = self._learner.learn_stream(draft, self.inputs, corrects_founding)
            else:
                self.harvest = self._learner.learn_files(
                    draft, self.intake.new, self.inputs.options
                )
            if not self.harvest.account.documents and not self._shard:
                self._check_nothing_was_missed(self.harvest)
        except InputError:
            self._learner.discard_checkpoints()
            raise
        if draft.has_changed:
            record_earlier_copies(self._seen, draft)
        return self.harvest

    def finish(self, draft: Draft) -> dict[str, Any]:
        """After publishing: tidy up, and give the fields of `Learned` that both commands have."""
        fields: dict[str, Any] = {
            "input": self.inputs.options,
            "skipped": self.intake.skipped + self._listing.listed_twice,
            "kept_out": self.intake.kept_out,
            "waiting": self.intake.waiting,
            "passed_over": self._listing.passed_over,
        }
        if not draft.dry_run:
            self._remember_places(draft)
            discard_overtaken(draft.directory, {file.path for file in self._listing.files})
        if not self.harvest:
            return fields
        self._learner.discard_checkpoints()
        name = f"bad-rows/{now()[:10]}-{secrets.token_hex(4)}.jsonl"
        default = None if draft.dry_run else draft.directory.path(name)
        return fields | {
            **self.harvest.account.totals(),
            "learned": self.harvest.account.documents,
            "bad_rows_file": list_bad_rows(self.harvest.bad_rows, self._options, default),
            "similar_labels": _similar_labels(draft.table.labels),
        }

    def abandon(self) -> None:
        if self.harvest:
            self._learner.discard_checkpoints()

    def _is_in_shard(self, path: str) -> bool:
        return not self._shard or mmh3.hash(path, signed=False) % self._shard[1] == self._shard[0]

    def _plan_stream(
        self, draft: Draft, ledger: Ledger, on_changed: str, is_update: bool
    ) -> Intake:
        options, intake = self._options, Intake()
        if options.batch_by or self._shard:
            raise UsageError("--batch-by and --shard need files, not a frame or standard input.")
        if is_update and not options.batch:
            raise UsageError(
                "A frame or stream has no file identity. Name its batch (--batch), which makes "
                "the update safe to repeat."
            )
        counted, _ = self._learner.count_stream(self.inputs, draft.recipe)
        piece = self._learner.stream_piece(counted)
        same, latest = ledger.entries_of([piece.digest]), ledger.latest_at.get(piece.path)
        intake.matched = [entry for entry in same if entry.batch.status == "learned"]
        barriers = [entry for entry in same if entry.batch.status in KEPT_OUT]
        barriers += _forgotten_under_other_features(piece.path, ledger, draft.recipe.features)
        is_lifted = options.relearn or all(entry.batch.status == "replaced" for entry in barriers)
        self._has_stream_to_learn = not intake.matched and is_lifted
        if not self._has_stream_to_learn:
            (intake.skipped if intake.matched else intake.kept_out).append(piece.path)
            return intake
        if latest and on_changed == "refuse":
            raise ModelError(
                f"Batch '{latest.batch.name}' was learned from other documents. Use another "
                "name, or give --on-changed add or --on-changed replace."
            )
        intake.relearned = barriers
        intake.replaced = [latest] if latest and on_changed == "replace" else []
        return intake

    def _check_nothing_was_missed(self, harvest: "Harvest") -> None:
        totals, read_as = harvest.account.totals(), self.inputs.options
        first_bad = f" (the first is {harvest.bad_rows[0]})" if harvest.bad_rows else ""
        if totals["rows"]:
            raise InputError(
                f"None of the {totals['rows']:,} new rows can be learned: "
                f"{totals['not_selected']:,} are not selected (--where, --split), "
                f"{totals['unlabelled']:,} have no '{read_as.label}' (--label) and "
                f"{totals['bad_rows']:,} are bad{first_bad}. Nothing was recorded."
            )

    def _remember_places(self, draft: Draft) -> None:
        """Note known content that was touched or moved, so that it is not read again."""
        before = draft.directory.sightings()
        after = _sightings(self._seen, draft.ledger, before)
        if after != before:
            draft.directory.save_sightings(after)


def _forgotten_under_other_features(
    path: str, ledger: Ledger, features: FeatureOptions
) -> list[Entry]:
    """A frame is known by its counts, so once the features change, only its name is left."""
    return [
        Entry(batch, piece)
        for batch, piece in ledger.entries("forgotten")
        if piece.path == path and batch.id != batch_id(batch.pieces, batch.input, features)
    ]


def _sightings(
    files: Sequence[Seen], ledger: Ledger, before: dict[str, Sighting]
) -> dict[str, Sighting]:
    """A listed file needs one if its content is known and no piece has its path and stamp."""
    stamped = {(piece.path, piece.stamp) for _, piece in ledger.entries()}
    listed = {seen.file.path for seen in files}
    sightings = {path: sighting for path, sighting in before.items() if path not in listed}
    for seen in files:
        path, stamp = seen.file.path, seen.file.stamp
        if seen.digest and seen.digest in ledger.by_digest and (path, stamp) not in stamped:
            sightings[path] = Sighting(stamp=stamp, digest=seen.digest)
    return sightings


def _similar_labels(labels: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label.casefold()].append(label)
    return [group for group in groups.values() if len(group) > 1]
