"""Which documents of a file are read, and whether two such choices can overlap."""

from dataclasses import dataclass, replace
from functools import lru_cache

from streamnb.options.groups import InputOptions
from streamnb.sources.fields import Field, match_name
from streamnb.sources.files import path_values
from streamnb.sources.labels import label_text, untyped_label

SPLIT_SEED = 1
WHOLE = (0, 2**32)


@dataclass(frozen=True)
class Selection:
    text: tuple[str, ...]
    label: str
    where: tuple[tuple[str, tuple[str, ...]], ...]
    """Each column with the values that it may have."""
    split: tuple[int, int]
    """The range of text hashes that is kept."""

    @staticmethod
    @lru_cache
    def of(options: InputOptions) -> "Selection":
        where: dict[str, set[str]] = {}
        for column, _, value in (condition.partition("=") for condition in options.where):
            spellings = {label_text(value), untyped_label(value)}
            where.setdefault(column.strip(), set()).update(filter(None, spellings))
        conditions = tuple((column, tuple(sorted(where[column]))) for column in sorted(where))
        return Selection(options.text, options.label, conditions, _split_range(options))

    def fields(self, labelled: bool) -> list[Field]:
        return [
            *(Field(name, "text", "--text") for name in self.text),
            *([Field(self.label, "key", "--label")] if labelled else []),
            *(Field(column, "key", "--where") for column, _ in self.where),
        ]

    def allows(self, path: str) -> bool:
        """False if the path's own `key=value` directories fail a condition."""
        values = path_values(path) if self.where else {}
        return all(
            untyped_label(values[key]) in allowed
            for column, allowed in self.where
            if (key := match_name(column, values))
        )

    def at(self, path: str) -> "Selection":
        """What it means for the content at this path, so that it compares across paths."""
        if not (values := path_values(path)):
            return self
        key = match_name(self.label, values)
        return replace(
            self,
            label=f"={untyped_label(values[key]) or ''}" if key else self.label,
            where=tuple(item for item in self.where if not match_name(item[0], values)),
        )

    def is_apart_from(self, other: "Selection") -> bool:
        """Whether no row can be in both."""
        (low, high), (other_low, other_high) = self.split, other.split
        if self.text == other.text and (high <= other_low or other_high <= low):
            return True
        theirs = dict(other.where)
        return any(
            set(v).isdisjoint(theirs[column]) for column, v in self.where if column in theirs
        )

    def has_columns_of(self, other: "Selection") -> bool:
        return (self.text, self.label) == (other.text, other.label)


def _split_range(options: InputOptions) -> tuple[int, int]:
    if options.split == "all":
        return WHOLE
    part, shares = ("train", "dev", "test").index(options.split), options.split_shares
    low, high = (round(sum(shares[:n]) / sum(shares) * WHOLE[1]) for n in (part, part + 1))
    return low, high
