"""The results of labelling documents, and of measuring those labels."""

from typing import TYPE_CHECKING

from streamnb.cli.rendering.layout import MOST_ROWS, Cell, Lines, Right, rows_read, table
from streamnb.errors import some
from streamnb.strings import counted

if TYPE_CHECKING:
    from streamnb.bayes.metrics import Metrics
    from streamnb.jobs.classify import Classified
    from streamnb.jobs.evaluate import Evaluation
    from streamnb.jobs.reclassify import Reclassified


def classified(result: "Classified") -> Lines:
    place = "standard output" if result.output == "-" else result.output
    if result.scored or not result.documents:
        scored = counted(result.scored, "document")
        yield f"Labelled {scored} with version {result.version}, to {place}."
        if result.documents > result.scored:
            yield f"Kept from an earlier run: {result.documents - result.scored:,}."
    else:
        yield f"Nothing is due. {place} has all {counted(result.documents, 'document')}."
    yield from rows_read(result, "labelled")


def reclassified(result: "Reclassified") -> Lines:
    yield from classified(result)
    if result.deleted_runs:
        yield f"Deleted the runs of versions {some(result.deleted_runs)}."
    if result.changes_file:
        yield (
            f"Against version {result.previous_version}: {result.changed:,} changed, "
            f"{result.unchanged:,} unchanged, {result.added:,} added, {result.removed:,} removed. "
            f"See {result.changes_file}"
        )
    yield from table(
        ["from", "to", Right("documents")],
        ((move.previous, move.prediction, move.documents) for move in result.moves),
    )


def evaluation(result: "Evaluation") -> Lines:
    yield f"Version {result.version} of {result.model}"
    yield from rows_read(result, "evaluated")
    yield from _totals(result)
    yield from _classes(result)
    yield from table(
        ["label", "mistaken for", Right("documents")],
        ((pair.label, pair.prediction, pair.documents) for pair in result.confusions),
        most=10,
    )
    notes = [f"Wrote {file}" for file in (result.errors_file, result.report_file) if file]
    if result.unknown_labels:
        unknown = some(result.unknown_labels)
        notes.insert(0, f"Counted as errors, since the model lacks these classes: {unknown}")
    if notes:
        yield from ("", *notes)


def _totals(result: "Evaluation") -> Lines:
    parts = {"held out": result.held_out, "learned, left out": result.left_out}
    if result.held_out and result.left_out:
        parts["all"] = result
    measures = ("documents", "accuracy", "macro F1", "log loss", "calibration error")
    rows = ((name, *_measures(metrics)) for name, metrics in parts.items() if metrics)
    return table(["rows", *map(Right, measures)], rows)


def _measures(metrics: "Metrics") -> tuple[Cell, ...]:
    return (
        metrics.documents,
        f"{metrics.accuracy:.2%}",
        metrics.macro_f1,
        metrics.log_loss,
        metrics.calibration_error,
    )


def _classes(result: "Evaluation") -> Lines:
    heading, classes = "class", list(result.classes.items())
    if len(classes) > MOST_ROWS:
        heading = "class, worst first"
        classes.sort(key=lambda item: item[1].f1)
    return table(
        [heading, *map(Right, ("documents", "precision", "recall", "F1"))],
        ((label, one.documents, one.precision, one.recall, one.f1) for label, one in classes),
    )
