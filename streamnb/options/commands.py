"""The options of each command."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from streamnb.options.groups import (
    ExecutionOptions,
    FeatureOptions,
    InputOptions,
    Integer,
    Location,
    Locations,
    Name,
    Names,
    Number,
    Options,
    ScoringOptions,
)


def _as_shard(value: Any) -> Any:
    """N/N is 0/N, so that a job array may count from 0 or from 1."""
    if value is None:
        return None
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError("should be I/N with I from 0 to N, such as 3/16")
    return int(match[1]) % int(match[2]), int(match[2])


def _as_document(value: Any) -> Any:
    """An id may be a whole number."""
    return str(value) if type(value) is int else value


Positive = Annotated[Integer, Field(ge=1)]

_ARGUMENT_NAMES = {
    "class_": "CLASS",
    "document": "TEXT",
    "inputs": "INPUT",
    "models": "MODEL",
    "targets": "BATCH_OR_FILE",
    "version": "VERSION",
    "words": "WORD",
}


class Command(Options):
    positional: ClassVar[tuple[str, ...]] = ()
    """What Python may pass by position. The first is also the command line's argument."""

    model: Location
    """The model directory: a path or a URL."""
    config: Location | None = None
    """TOML file of options. Those given directly win."""

    @classmethod
    def argument_name(cls, name: str) -> str | None:
        """What usage lines call this option, if it is the command's argument and has no flag."""
        return _ARGUMENT_NAMES.get(name) if name in cls.positional[:1] else None


class Reads(Command):
    at: Positive | None = None
    """Read this version instead of the newest."""


class Changes(Command):
    dry_run: bool = False
    """Say what would happen, and change nothing."""


class TakesInput(Command, InputOptions, ExecutionOptions):
    positional: ClassVar[tuple[str, ...]] = ("inputs", "model")

    inputs: Any = ()
    """Files, directories or globs; `-` for standard input. In Python, also a frame."""
    bad_rows: Location | None = None
    """JSONL file in which to list skipped rows. By default, in the model or by the output."""


class Learns(Changes, TakesInput):
    batch: Name | None = None
    """Name for what this run learns, by which to forget it."""
    batch_by: Literal["file", "directory"] | None = None
    """Make a batch of each file, or of each directory."""
    relearn: bool = False
    """Also learn content that was forgotten, rolled back or aged out."""
    many_classes: bool = False
    """Accept labels of which nearly every one has a single document."""


class TrainOptions(Learns, FeatureOptions, ScoringOptions):
    """Make a model from labelled documents.

    On an existing model, the same options on the same content do nothing, so a retry is safe.
    """

    replace: bool = False
    """Start again in an existing model, on every run. Its history is kept."""
    keep_words: bool = True
    """Store the spellings of recurring words."""
    shard: Annotated[tuple[int, int] | None, BeforeValidator(_as_shard)] = None
    """Learn one of N shares of the files, to `merge` later. I runs from 0 to N-1, or 1 to N."""


class UpdateOptions(Learns, ScoringOptions):
    """Learn whatever in the inputs is new. Safe to repeat, and new classes are welcome.

    Columns, --where and --split default to those of the model's training.
    """

    on_changed: Literal["refuse", "add", "replace"] = "refuse"
    """What other content at a known path is: new data to add, or a correction."""
    keep_batches: Positive | None = None
    """Keep only this many update batches, besides the founding one."""
    check: Locations = ()
    """Holdout: publish nothing, and exit with 3, if accuracy on it falls. Quote a glob."""
    max_drop: Number = Field(default=0.01, ge=0, le=1)
    """The fall in accuracy that --check allows; 0.01 is one point."""


class MergeOptions(Changes, ScoringOptions, ExecutionOptions):
    """Add models to the one at --model, or make it from them.

    Identical batches count once. Any other overlap of content is refused.
    """

    positional = ("models", "model")

    models: Annotated[Locations, Field(min_length=1)]
    """Models to add to --model, which may be new."""


class ForgetOptions(Changes, ExecutionOptions):
    """Take batches or files out of the model, exactly, and keep them out of later updates.

    Forgetting a file that was never learned only keeps it out. Run `prune` afterwards to drop
    the earlier versions that hold the data.
    """

    positional = ("targets", "model")

    targets: Annotated[Locations, Field(min_length=1)]
    """Names of batches, or files, directories and globs; FILE@BYTE for the end of a log."""


class RollbackOptions(Changes, ExecutionOptions):
    """Publish an earlier version's state as a new version.

    What was learned since is kept out of later updates. What was forgotten stays forgotten.
    """

    positional = ("version", "model")

    version: Positive
    """The version whose state to publish again."""


class PruneOptions(Changes):
    """Drop the tables of old versions, and of every version that holds forgotten data.

    Safe to run beside writers and readers. `history` still lists the pruned versions.
    """

    positional = ("model",)

    keep_versions: Positive = 10
    """How many of the newest versions stay readable."""


class TuneOptions(Changes, TakesInput, ScoringOptions):
    """Choose scoring settings again, and publish them as a new version. No counts change.

    With no INPUT, a bounded sample of the learned files is used. Learned rows are scored with
    themselves left out. Scoring options, given now or earlier, are never overridden.
    """

    afresh: bool = False
    """Drop the scoring options that earlier runs gave."""


class HistoryOptions(Command):
    """List a model's versions and batches."""

    positional = ("model",)


class VerifyOptions(Command):
    """Check every file's checksum, and that the newest counts are the sum of the batches."""

    positional = ("model",)


class InfoOptions(Reads):
    """Describe one version of a model."""

    positional = ("model",)


class PredictionOptions(Options):
    """What goes into each row of predictions."""

    top: Positive | None = None
    """Add a column `top` with this many of the likeliest labels and their probabilities."""
    keep: Names = ()
    """Column to copy into the output. Repeatable."""
    min_probability: Number = Field(default=0, ge=0, le=1)
    """Give a null prediction below this probability."""


class ClassifyOptions(Reads, TakesInput, PredictionOptions):
    """Label documents: one row for each, in input order.

    A rerun into a directory scores only what is missing or changed.

    In Python, with no `output` the predictions themselves are returned, in the kind of frame that
    was given (an Arrow table for files); otherwise a `Classified` summary is.
    """

    positional = ("inputs", "model", "output")

    output: Location | None = None
    """A .parquet or .jsonl file, a directory of parts, or `-` (the default) for standard output."""
    overwrite: bool = False
    """Replace output that another run made."""


class ReclassifyOptions(Reads, TakesInput, PredictionOptions):
    """Label what is due under the model's newest version, and list the labels that changed.

    Each version gets a directory of predictions, and `latest.json` names the newest complete
    one. A run with nothing due does nothing, and runs may overlap.
    """

    positional = ("inputs", "model", "output")

    output: Location
    """Directory that keeps a run for each model version, and the changes between them."""
    keep_runs: Positive | None = None
    """Delete all but this many of the newest complete runs."""


class EvaluateOptions(Reads, TakesInput):
    """Measure accuracy, F1, log loss and calibration on labelled documents.

    Rows that the model learned from these files are scored with themselves left out, and are
    also reported apart, so evaluating on the training files gives an honest figure.
    """

    errors: Location | None = None
    """Write the mistakes, most confident first, to this .parquet or .jsonl file."""
    report: Location | None = None
    """Write a self-contained HTML report to this file."""
    overwrite: bool = False
    """Replace an --errors or --report file that streamnb did not write."""


class ExplainOptions(Reads, InputOptions):
    """Show why a document gets its label: the prior, each word's evidence, and each class."""

    positional = ("document", "model")

    document: Annotated[str | list[str], BeforeValidator(_as_document)]
    """The text; or, with --from, the id of a document."""
    from_: Locations = ()
    """File, directory or glob in which to find the document. Repeatable."""


class WordsOptions(Reads):
    """Show the counts, probabilities and odds of the given words, or of the most informative."""

    positional = ("words", "model")

    words: Names = ()
    """Words to look up. With none, the most informative."""
    class_: Name | None = None
    """Give odds for this class against the rest."""
    top: Positive = 20
    """How many informative words to list."""


class GenerateOptions(Reads):
    """Draw a document from a class, word by word, as the model imagines one."""

    positional = ("class_", "model")

    class_: Name
    """The class to draw from."""
    words: Annotated[Integer, Field(ge=1, le=10**6)] = 20
    """How many words to draw."""
    seed: Annotated[Integer, Field(ge=0)] | None = None
    """The same seed draws the same words."""


COMMANDS: dict[str, type[Command]] = {
    "train": TrainOptions,
    "update": UpdateOptions,
    "classify": ClassifyOptions,
    "reclassify": ReclassifyOptions,
    "evaluate": EvaluateOptions,
    "tune": TuneOptions,
    "explain": ExplainOptions,
    "words": WordsOptions,
    "generate": GenerateOptions,
    "merge": MergeOptions,
    "forget": ForgetOptions,
    "rollback": RollbackOptions,
    "prune": PruneOptions,
    "info": InfoOptions,
    "history": HistoryOptions,
    "verify": VerifyOptions,
}
