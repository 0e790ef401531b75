"""What reading a slice found besides its rows, and the sum of that over a job."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from streamnb import limits
from streamnb.errors import InputError
from streamnb.progress import log
from streamnb.sources.content import count_lines, spell_digest
from streamnb.sources.fields import Field, missing_field
from streamnb.sources.files import STDIN, InputFile
from streamnb.sources.planning import Slice


@dataclass(frozen=True)
class BadRow:
    source: str
    line: int | None
    """From 1, in a JSONL or CSV file."""
    row: int | None
    """From 0, in a Parquet file or a frame."""
    cause: str

    def __str__(self) -> str:
        place = f"row {self.row}" if self.line is None else f"line {self.line}"
        return f"{'stdin' if self.source == STDIN else self.source} {place}: {self.cause}"


@dataclass
class SliceReport:
    """Plain values only, so that it can be saved as JSON."""

    number: int
    start: int
    """Where its first line starts."""
    rows: int = 0
    """Bad ones too."""
    lines: int = 0
    digest: int = 0
    size: int = 0
    """Of the whole content, if the slice was digested."""
    bad: list[tuple[int, str]] = field(default_factory=list)
    """Each bad row's place, counting a slice's lines from 1 and a file's rows from 0."""
    absent: list[str] = field(default_factory=list)
    """The fields that none of its lines had."""
    found: list[str] = field(default_factory=list)


class Reading:
    """A slice being read."""

    def __init__(self, part: Slice, fields: Sequence[Field], skips_bad_rows: bool) -> None:
        self.part, self.file, self.fields = part, part.file, fields
        self.report = SliceReport(part.number, part.start)
        self._skips = skips_bad_rows

    def reject(self, place: int, cause: str) -> None:
        if not self._skips:
            place += count_lines(self.file, self.report.start) if self.file.format == "jsonl" else 0
            raise InputError(
                f"{_bad_row(self.file, place, cause)}. Fix it, or pass over such rows with "
                "--on-bad-row skip."
            )
        if self.file.path == STDIN:  # The stream may never end, so nothing piles up.
            log.warning(f"Skipped {_bad_row(self.file, place, cause)}.")
        else:
            self.report.bad.append((place, cause))
            check_bad_row_count(len(self.report.bad), self.file.path)


def check_bad_row_count(count: int, source: str) -> None:
    if count > limits.BAD_ROWS:
        raise InputError(
            f"{source}: more than the limit of {limits.BAD_ROWS:,} bad rows. "
            "Check --format and --encoding."
        )


def _bad_row(file: InputFile, place: int, cause: str) -> BadRow:
    line, row = (None, place) if file.format == "parquet" else (place, None)
    return BadRow(file.path, line, row, cause)


@dataclass(frozen=True)
class FileReport:
    rows: int
    size: int
    digest: str
    bad_rows: list[BadRow]


def report_by_file(
    reports: Iterable[SliceReport], slices: Sequence[Slice], fields: Sequence[Field]
) -> dict[int, FileReport]:
    """`slices` are the uncut ones. Raises if a whole file lacked a field that is needed."""
    wholes, files, n_bad = {whole.number: whole for whole in slices}, {}, 0
    ordered = sorted(reports, key=lambda report: (report.number, report.start))
    for number, group in groupby(ordered, lambda report: report.number):
        parts, whole = list(group), wholes[number]
        if not whole.start:
            _check_fields([p for p in parts if p.rows > len(p.bad)], whole.file, fields)
        files[number] = FileReport(
            sum(part.rows for part in parts),
            max(part.size for part in parts),
            spell_digest(sum(part.digest for part in parts)),
            _numbered_bad_rows(parts, whole),
        )
        n_bad += len(files[number].bad_rows)
        check_bad_row_count(n_bad, whole.file.path)
    return files


def _check_fields(parts: list[SliceReport], file: InputFile, fields: Sequence[Field]) -> None:
    for wanted in fields:
        if parts and wanted.flag and all(wanted.name in part.absent for part in parts):
            raise missing_field(file.name, wanted, parts[0].found)


def _numbered_bad_rows(parts: list[SliceReport], whole: Slice) -> list[BadRow]:
    if not any(part.bad for part in parts):
        return []
    rows, lines_before = [], count_lines(whole.file, whole.start)
    for part in parts:
        for place, cause in sorted(part.bad):
            row = _bad_row(whole.file, place, cause)
            rows.append(replace(row, line=row.line and row.line + lines_before))
        lines_before += part.lines
    return rows
