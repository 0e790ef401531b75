"""The groups of options that several commands share."""

import codecs
import contextlib
import math
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, SupportsIndex

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return operator.index(value) if isinstance(value, SupportsIndex) else value


def _as_path(value: Any) -> Any:
    if value == "":
        raise ValueError("should not be empty")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _one_or_many(value: Any) -> Any:
    return (value,) if isinstance(value, str | os.PathLike) else value


def _as_assignments(value: Any) -> Any:
    """Spell a mapping the way the command line does."""
    if not isinstance(value, Mapping):
        return _one_or_many(value)
    assignments = []
    for column, wanted in value.items():
        choices = wanted if isinstance(wanted, list | tuple | set) else [wanted]
        if not choices:  # No condition at all would keep every row.
            raise ValueError(f"should give at least one value for {column}")
        assignments += [f"{column}={choice}" for choice in choices]
    return assignments


def _check_conditions(conditions: tuple[str, ...]) -> tuple[str, ...]:
    """An empty condition is dropped: `--where ''` is how `update` sheds the model's own."""
    given = sorted(set(conditions) - {""})
    for condition in given:
        column, _, value = condition.partition("=")
        if not column.strip() or not value.strip():
            raise ValueError("should look like COLUMN=VALUE")
    return tuple(given)


def _check_prior(prior: Any) -> Any:
    if prior is None or prior in ("smoothed", "empirical", "uniform"):
        return prior
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        if isinstance(prior, str):
            prior = dict(item.rsplit("=", 1) for item in prior.split(","))
        weights = {str(label).strip(): float(weight) for label, weight in prior.items()}
        if weights and all(0 < weight < math.inf for weight in weights.values()):
            return weights
    raise ValueError(
        "should be smoothed, empirical, uniform, or positive weights such as spam=1,ham=9"
    )


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("should be a text encoding such as cp1252 or utf-16") from None
    return codecs.lookup(name).name.replace("utf-8-sig", "utf-8")


Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Number = Annotated[float, BeforeValidator(_not_a_flag), Field(allow_inf_nan=False)]
Location = Annotated[str, BeforeValidator(_as_path)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_one_or_many)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_one_or_many)]
Conditions = Annotated[
    tuple[str, ...], BeforeValidator(_as_assignments), AfterValidator(_check_conditions)
]
Prior = Literal["smoothed", "empirical", "uniform"] | dict[str, float]
Format = Literal["parquet", "jsonl", "csv", "tsv"]
Variant = Literal[
    "multinomial", "binary", "bernoulli", "presence", "complement", "binary-complement"
]

COMPLEMENTS: Sequence[Variant] = ("complement", "binary-complement")
NEED_SMOOTHING: Sequence[Variant] = ("bernoulli", *COMPLEMENTS)
WITHOUT_FOCUS: Sequence[Variant] = ("bernoulli", "presence")


class Options(BaseModel):
    """A frozen set of options that remembers which of them were given."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def given_in(cls, other: BaseModel) -> dict[str, Any]:
        """The options of this group that `other` was given."""
        names = other.model_fields_set & cls.model_fields.keys()
        return {name: getattr(other, name) for name in sorted(names)}

    @classmethod
    def within(cls, other: BaseModel, defaults: Mapping[str, Any] | None = None) -> Self:
        """This group alone: as given in `other`, or else as in `defaults`."""
        return cls(**{**(defaults or {}), **cls.given_in(other)})


class InputOptions(Options):
    """Which documents to read, and how."""

    text: Annotated[Names, Field(min_length=1)] = ("text",)
    """Column of text, or of lists of ready-made features. Repeatable; dotted for nested."""
    label: Name = "label"
    """Column that holds the label, or the KEY of `KEY=VALUE` directories."""
    id: Name | None = None
    """Column that names each document. By default `id`, if it is there."""
    where: Conditions = ()
    """Keep matching rows. Repeatable: each column named must have one of its values."""
    split: Literal["train", "dev", "test", "all"] = "all"
    """Keep one part of a three-way split by a hash of the text."""
    split_shares: tuple[Number, Number, Number] = (80, 10, 10)
    """Relative sizes of train, dev and test."""
    format: Format | None = None
    """Format of files whose suffix does not tell."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """Encoding of JSONL and CSV files."""
    on_bad_row: Literal["fail", "skip"] = "fail"
    """Stop at a row that cannot be read, or count it, list it and go on."""

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if min(self.split_shares) < 0 or not sum(self.split_shares):
            raise ValueError("--split-shares takes three sizes, such as 80 10 10")
        return self


class FeatureOptions(Options):
    """How text becomes features. Fixed by `train`."""

    ngrams: Integer = Field(default=1, ge=0, le=8)
    """Use runs of up to this many words; 0 leaves only character n-grams."""
    char_ngrams: tuple[Integer, Integer] | None = None
    """Also use runs of MIN to MAX characters within each `<word>`."""
    punctuation: bool = False
    """Make each punctuation mark and symbol a word."""
    lowercase: bool = True
    """Ignore case."""
    hash_bits: Integer = Field(default=24, ge=8, le=28)
    """Hash features into 2**BITS buckets."""

    @model_validator(mode="after")
    def _check_ngrams(self) -> Self:
        if self.char_ngrams and not 1 <= self.char_ngrams[0] <= self.char_ngrams[1] <= 10:
            raise ValueError("--char-ngrams MIN MAX needs 1 <= MIN <= MAX <= 10")
        if not self.ngrams and not self.char_ngrams:
            raise ValueError("--ngrams 0 leaves no features without --char-ngrams")
        return self


class ScoringOptions(Options):
    """How counts become scores. Whatever is not given is tuned."""

    variant: Variant | None = None
    """Kind of Naive Bayes."""
    alpha: Annotated[Number, Field(ge=0, le=1e9)] | None = None
    """Smoothing added to every count; 0 is maximum likelihood."""
    focus: Annotated[Number, Field(ge=0, le=10)] | None = None
    """Weigh each feature by how much it favours some classes, to this power; 0 is off."""
    prior: Annotated[Prior | None, BeforeValidator(_check_prior)] = None
    """smoothed (the default), empirical, uniform, or weights such as `spam=1,ham=9`."""
    min_documents: Integer = Field(default=1, ge=1)
    """Ignore features seen in fewer documents than this."""
    tune: bool = True
    """Choose variant, alpha and focus, and calibrate. Off: the textbook model."""

    @model_validator(mode="after")
    def _check_variant(self) -> Self:
        if self.alpha == 0 and self.variant in NEED_SMOOTHING:
            raise ValueError(f"--variant {self.variant} needs --alpha above 0")
        if self.focus and self.variant in WITHOUT_FOCUS:
            raise ValueError(f"--focus does not apply to --variant {self.variant}")
        if self.prior and self.variant in COMPLEMENTS:
            raise ValueError(f"--variant {self.variant} has no prior; drop --prior")
        return self


class ExecutionOptions(Options):
    """Where the work runs. Never changes a result."""

    workers: Annotated[Integer, Field(ge=1, le=4096)] | None = None
    """Threads to use. By default, one for each core."""
    scheduler: Annotated[Any, BeforeValidator(_as_path)] = None
    """Run on a Dask cluster: its address or scheduler file. In Python, also a `Client`."""
    partition_mb: Annotated[Number, Field(gt=0)] | None = None
    """Megabytes of input files for each task. By default it follows the input's size."""


GROUPS: dict[str, type[Options]] = {
    "input": InputOptions,
    "features": FeatureOptions,
    "scoring": ScoringOptions,
    "execution": ExecutionOptions,
}
