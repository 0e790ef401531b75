"""What manifests and ledgers hold."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from streamnb.options.groups import FeatureOptions, Format, InputOptions, ScoringOptions
from streamnb.options.settings import Settings
from streamnb.sources.selection import Selection

FORMAT_VERSION = 1
TOKENISER_VERSION = 1

Status = Literal["learned", "forgotten", "rolled back", "aged out", "replaced", "superseded"]
"""All but the first and the last keep content out. The last only tells how logs grew, and
its pieces may be empty."""

KEPT_OUT: tuple[Status, ...] = ("forgotten", "rolled back", "aged out", "replaced")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Layer(Record):
    """A stored file that is one term of a sum."""

    file: str
    size: int
    sign: int = 1


class Piece(Record):
    """A range of one file's content."""

    path: str
    stamp: str = ""
    format: Format | None = None
    """None for a frame or a stream, which cannot be read again."""
    head: str = ""
    size: int
    digest: str
    """Of the content's first `size` bytes, which were all that it had at the time."""
    parent: str | None = None
    """The digest of the longest known content that this one starts with."""
    start: int = 0
    end: int
    number: int = 0
    """The file's number in its batch's spellings."""

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end

    def cut(self, start: int, end: int) -> "Piece":
        """Another range of the same content."""
        is_same = (start, end) == self.span
        return self if is_same else self.model_copy(update={"start": start, "end": end})


class Batch(Record):
    id: str
    """Equal for the same pieces read in the same way."""
    name: str
    status: Status = "learned"
    founding: bool = False
    order: int = 0
    version: int = 0
    """The version that learned it."""
    created: str = ""
    documents: int = 0
    input: InputOptions | None
    """None if the files are kept out however they are read."""
    pieces: tuple[Piece, ...]
    counts: Layer | None = None
    spellings: str | None = None

    def selection(self, piece: Piece) -> Selection | None:
        return Selection.of(self.input).at(piece.path) if self.input else None

    def files(self) -> list[str]:
        """Only a learned batch keeps its files."""
        names = (self.counts and self.counts.file, self.spellings)
        return [name for name in names if name and self.status == "learned"]


class LedgerPage(Record):
    """Changes to the set of batches; later pages win."""

    format_version: int
    batches: tuple[Batch, ...] = ()
    dropped: tuple[str, ...] = ()


class Recipe(Record):
    """How a model reads, counts and scores."""

    input: InputOptions
    features: FeatureOptions
    tokeniser: int
    keep_words: bool
    given: ScoringOptions
    settings: Settings
    tuned_on: int
    """How many documents the model had when its settings were chosen; 0 if they never were."""
    shard: tuple[int, int] | None = None


class Manifest(Record):
    format_version: int
    version: int
    id: str
    created: str
    action: str
    summary: str
    documents: int
    n_classes: int
    counts_digest: str
    recipe: Recipe
    counts: tuple[Layer, ...]
    ledger: tuple[Layer, ...]


class Sighting(Record):
    """Where known content was last seen."""

    stamp: str
    digest: str


class Sightings(Record):
    format_version: int
    paths: dict[str, Sighting]
