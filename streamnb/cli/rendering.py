"""Results as plain lines for a person. Users' text is never treated as markup."""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from streamnb.errors import some
from streamnb.options.groups import Options
from streamnb.options.parsing import flag_of
from streamnb.strings import counted, printable

if TYPE_CHECKING:
    from streamnb.bayes.explanation import Explanation
    from streamnb.bayes.metrics import Metrics
    from streamnb.jobs.classify import Classified
    from streamnb.jobs.evaluate import Evaluation
    from streamnb.jobs.insight import Generated, Words
    from streamnb.jobs.inspection import History, Info, Verified
    from streamnb.jobs.prune import Pruned
    from streamnb.jobs.reclassify import Reclassified
    from streamnb.jobs.summaries import Change, Learned

Lines = Iterator[str]

_MOST_ROWS = 30


def describe(result: object) -> Lines:
    return _DESCRIBERS[type(result).__name__](result)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], most: float = _MOST_ROWS) -> Lines:
    """A column whose heading starts with a space is set to the right."""
    every = list(rows)
    shown = every if len(every) <= most else every[: int(most)]
    cells = [[_cell(value) for value in row] for row in ([name.strip() for name in header], *shown)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for row in cells if shown else ():
        padded = (
            (gap + cell if name.startswith(" ") else cell + gap)
            for name, cell, width in zip(header, row, widths, strict=True)
            for gap in [" " * (width - cell_len(cell))]
        )
        yield "  ".join(padded).rstrip()
    if len(every) > len(shown):
        yield f"... and {len(every) - len(shown):,} more (see --json)"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if math.isfinite(value) else str(value)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)


def _flags(options: Options) -> str:
    """The options that differ from their defaults, as they would be typed."""
    words = []
    for name, value in options.model_dump(exclude_defaults=True).items():
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        elif name in ("text", "where"):
            words += [word for item in value for word in (flag_of(name), item)]
        else:
            words += [flag_of(name), *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)


def _rows_read(result: Any, used: str) -> Lines:
    left = {
        "not selected": result.not_selected,
        "unlabelled": getattr(result, "unlabelled", 0),
        "bad": result.bad_rows,
    }
    if any(left.values()):
        counts = {used: result.rows - sum(left.values()), **left}
        yield f"Read {counted(result.rows, 'row')}: {', '.join(f'{n:,} {k}' for k, n in counts.items() if n)}."


def _change(result: "Change") -> Lines:
    state = f"{counted(result.documents, 'document')} in {counted(result.n_classes, 'class')}"
    if not result.changed:
        yield f"{result.summary.capitalize()}. {result.model} stays at version {result.version}: {state}."
        return
    if result.dry_run:
        yield f"Dry run ({result.summary}). Version {result.version + 1} of {result.model} would have {state}."
    else:
        yield f"{result.summary.capitalize()}. {result.model} is now version {result.version}: {state}."
    for status in dict.fromkeys(batch.status for batch in result.batches):
        names = dict.fromkeys(batch.name for batch in result.batches if batch.status == status)
        yield f"{'Batch' if len(names) == 1 else 'Batches'} {status}: {some(names, 5)}"
    if result.tuning and result.tuning.documents:
        yield (
            f"Tuned to {result.settings.describe()}: about {result.tuning.accuracy:.1%} accurate, "
            f"against {result.tuning.textbook_accuracy:.1%} for the textbook model "
            f"(estimated on {result.tuning.documents:,} documents)."
        )
    elif result.tuning:
        yield f"Not tuned: {result.settings.describe()}."


def _learned(result: "Learned") -> Lines:
    yield from _change(result)
    if flags := _flags(result.input):
        yield f"Read with {flags}"
    yield from _rows_read(result, "learned")
    notes = {
        "Skipped, as already known": result.skipped,
        "Kept out, as forgotten, rolled back, replaced or aged out (see --relearn)": result.kept_out,
        "An unfinished last line waits in": result.waiting,
        "Labels that differ only by case": [" / ".join(group) for group in result.similar_labels],
        "New classes": [
            f"{label} ({counted(new.documents, 'document')}"
            f"{'' if new.recall is None else f', recall about {new.recall:.0%}'})"
            for label, new in result.new_classes.items()
        ],
    }
    yield from (f"{note}: {some(items, 5)}" for note, items in notes.items() if items)
    if result.previous_accuracy is not None:
        yield f"The previous version got {result.previous_accuracy:.1%} of a sample of the new documents right."
    if result.check:
        yield f"Holdout accuracy: {result.check['before']:.2%} before, {result.check['after']:.2%} after."


def _classified(result: "Classified") -> Lines:
    place = "standard output" if result.output == "-" else result.output
    if result.scored or not result.documents:
        reused = result.documents - result.scored
        already = f" {reused:,} were there already." if reused > 0 else ""
        yield f"Labelled {counted(result.scored, 'document')} with version {result.version}, to {place}.{already}"
    else:
        yield f"Nothing is due. {place} has all {counted(result.documents, 'document')}."
    yield from _rows_read(result, "labelled")


def _reclassified(result: "Reclassified") -> Lines:
    yield from _classified(result)
    if result.deleted_runs:
        yield f"Deleted the runs of versions {some(result.deleted_runs)}."
    if result.changes_file:
        yield (
            f"Against version {result.previous_version}: {result.changed:,} changed, "
            f"{result.unchanged:,} unchanged, {result.added:,} added, {result.removed:,} removed. "
            f"See {result.changes_file}"
        )
    if result.moves:
        yield from _table(
            ["from", "to", " documents"], (vars(move).values() for move in result.moves)
        )  # type: ignore[misc]


def _evaluation(result: "Evaluation") -> Lines:
    def headline(name: str, m: "Metrics") -> list[Any]:
        return [name, m.documents, f"{m.accuracy:.2%}", m.macro_f1, m.log_loss, m.calibration_error]

    yield f"Version {result.version} of {result.model}"
    yield from _rows_read(result, "evaluated")
    parts = {"held out": result.held_out, "learned, left out": result.left_out}
    rows = [headline(name, metrics) for name, metrics in parts.items() if metrics]
    header = ["rows", " documents", " accuracy", " macro F1", " log loss", " calibration error"]
    yield from _table(header, [*rows, headline("all", result)] if len(rows) > 1 else rows)
    by_f1 = sorted(result.classes.items(), key=lambda item: item[1].f1)
    classes = result.classes.items() if len(by_f1) <= _MOST_ROWS else by_f1
    yield from _table(
        [
            "class" if len(by_f1) <= _MOST_ROWS else "class, worst first",
            " documents",
            " precision",
            " recall",
            " F1",
        ],
        ([label, m.documents, m.precision, m.recall, m.f1] for label, m in classes),
    )
    if result.confusions:
        confusions = ([c.label, c.prediction, c.documents] for c in result.confusions)
        yield from _table(["label", "mistaken for", " documents"], confusions, most=10)
    if result.unknown_labels:
        yield f"Counted as errors, since the model lacks them: {some(result.unknown_labels)}"
    yield from (f"Wrote {file}" for file in (result.errors_file, result.report_file) if file)


def _explanation(result: "Explanation") -> Lines:
    if result.prediction is None:
        yield "No label: every class is ruled out by a word that it has never seen."
    else:
        yield f"{result.prediction}, with probability {result.probability:.3f}"
    yield f"{result.variant}; {counted(result.known_features, 'known feature')}; temperature {result.temperature:.3g}"
    words, best = result.words, result.classes[0]
    if len(words) > _MOST_ROWS:
        strongest = set(map(id, sorted(words, key=lambda word: -abs(word.evidence))[:_MOST_ROWS]))
        words = [word for word in words if id(word) in strongest]
        yield f"The {_MOST_ROWS} strongest of {len(result.words):,} different words (see --json)."
    against = f" against {result.runner_up}" if result.runner_up else ""
    yield from _table(
        ["word", " count", f" evidence{against}", f" running P({best.label})"],
        (
            [w.word, w.count, f"{w.evidence:+.3f}" if w.known else "unseen", w.running_probability]
            for w in words
        ),
    )
    yield from _table(
        ["class", " prior", " log likelihood", " score", " probability"],
        ([c.label, c.prior, c.log_likelihood, c.score, c.probability] for c in result.classes),
        most=5,
    )


def _words(result: "Words") -> Lines:
    rows = []
    for word in result.words:
        odds = word.odds and (f"{word.odds:,.2f}" if math.isfinite(word.odds) else "infinite")
        within = word.classes[word.favours] if word.favours else None
        counts = (word.occurrences, word.documents, word.favours, within and within.documents)
        rows.append(
            [word.word or f"#{word.bucket}", *counts, within and f"{within.probability:.3g}", odds]
        )
    header = [
        "word",
        " occurrences",
        " documents",
        "class",
        " documents in it",
        " P(word | class)",
        " odds",
    ]
    yield from list(_table(header, rows, most=math.inf))[1:]


def _generated(result: "Generated") -> Lines:
    yield " ".join(result.words)


def _info(result: "Info") -> Lines:
    settings = result.settings
    prior = settings.prior if isinstance(settings.prior, str) else "given"
    yield f"Version {result.version} of {result.model}, published {result.created}"
    yield f"Holds     {counted(result.documents, 'document')} in {counted(result.batches, 'batch')}"
    yield f"Counts    {counted(result.buckets, 'bucket')}, {counted(result.pairs, 'pair')}, digest {result.counts_digest}"
    yield f"Input     {_flags(result.input) or 'defaults'}"
    yield f"Features  {_flags(result.features) or 'defaults'}"
    yield (
        f"Scoring   {settings.describe()}, {prior} prior, "
        f"temperature {settings.temperature[0]:g} * k ** {settings.temperature[1]:g}"
    )
    yield from _table(["class", " documents"], result.classes.items())


def _history(result: "History") -> Lines:
    yield result.model
    yield from _table(
        [" version", "published", "by", " documents", "what"],
        (
            [v.version, v.created, v.action, v.documents, v.summary + " (pruned)" * v.pruned]
            for v in result.versions
        ),
        most=math.inf,
    )
    yield from _table(
        ["batch", "status", " version", " documents", "files"],
        (
            [
                b.name,
                b.status + ", founding" * b.founding,
                b.version,
                b.documents or None,
                some(b.files, 1),
            ]
            for b in result.batches
        ),
        most=math.inf,
    )


def _pruned(result: "Pruned") -> Lines:
    yield (
        f"{'Dry run: would prune' if result.dry_run else 'Pruned'} "
        f"{counted(len(result.pruned_versions), 'version')} and {counted(result.deleted_files, 'file')} "
        f"({result.freed_bytes / 1e6:,.1f} MB). Versions kept: {some(result.kept_versions, 20)}."
    )


def _verified(result: "Verified") -> Lines:
    yield f"{result.model} is sound: {counted(result.files, 'file')} in {counted(result.versions, 'version')}."


# By name, so that printing one result does not import every job.
_DESCRIBERS: dict[str, Callable[[Any], Lines]] = {
    "Change": _change,
    "Classified": _classified,
    "Evaluation": _evaluation,
    "Explanation": _explanation,
    "Generated": _generated,
    "History": _history,
    "Info": _info,
    "Learned": _learned,
    "Pruned": _pruned,
    "Reclassified": _reclassified,
    "Verified": _verified,
    "Words": _words,
}
