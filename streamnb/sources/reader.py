"""Read a partition, in whatever formats, adding the fields that its paths give."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.batching import Read, even_batches
from streamnb.sources.columns import TEXT
from streamnb.sources.fields import Field, match_name
from streamnb.sources.files import path_values
from streamnb.sources.labels import untyped_label
from streamnb.sources.planning import Partition
from streamnb.sources.raw import BATCH_BYTES, Raw
from streamnb.sources.reports import Reading, SliceReport
from streamnb.sources.rows import Rows
from streamnb.sources.selection import Selection

_MOST_TEXT_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Request:
    fields: tuple[Field, ...]
    skips_bad_rows: bool
    most_text_bytes: int = _MOST_TEXT_BYTES
    """In one batch, unless it is one document."""

    @classmethod
    def of(cls, options: InputOptions, fields: Iterable[Field]) -> "Request":
        """Of several fields with one name and role, the first stands."""
        distinct: dict[tuple[str, str], Field] = {}
        for field in fields:
            distinct.setdefault((field.name, field.role), field)
        return cls(tuple(distinct.values()), options.on_bad_row == "skip")

    @classmethod
    def for_documents(
        cls, options: InputOptions, features: FeatureOptions, *others: Field, labelled: bool = True
    ) -> "Request":
        """N-grams make many features of each word, so their batches shrink to match."""
        request = cls.of(options, [*Selection.of(options).fields(labelled), *others])
        shortest, longest = features.char_ngrams or (1, 0)
        per_word = features.ngrams + 5 * (longest - shortest + 1)
        return (
            replace(request, most_text_bytes=BATCH_BYTES // per_word) if per_word > 1 else request
        )


def read_partition(
    partition: Partition, request: Request, reports: list[SliceReport]
) -> Iterator[tuple[Rows, int]]:
    """Each batch, with the stored bytes that it stands for. Fills `reports` on the way."""
    return even_batches(
        _read_slices(partition, request, reports), request.fields, request.most_text_bytes
    )


def _read_slices(
    partition: Partition, request: Request, reports: list[SliceReport]
) -> Iterator[Read]:
    for part in partition:
        values = path_values(part.file.origin or part.file.path)
        from_path = {
            field: untyped_label(values[key]) if field.role == "key" else values[key]
            for field in (request.fields if values else ())
            if field.role != "text" and (key := match_name(field.name, values))
        }
        fields = [field for field in request.fields if field not in from_path]
        reading = Reading(part, fields, request.skips_bad_rows)
        reports.append(reading.report)
        for raw in _read_format(reading):
            if from_path:
                stored = iter(raw.columns)
                columns = [
                    pa.repeat(pa.scalar(from_path[field], TEXT), len(raw.positions))
                    if field in from_path
                    else next(stored)
                    for field in request.fields
                ]
                raw = raw._replace(columns=columns)
            yield reading, raw


def _read_format(reading: Reading) -> Iterator[Raw]:
    # Imported here so that a job pays the start-up of only the formats that it meets.
    if reading.file.format == "parquet":
        from streamnb.sources.parquet import read_parquet

        return read_parquet(reading)
    if reading.file.format == "jsonl":
        from streamnb.sources.jsonl import read_jsonl

        return read_jsonl(reading)
    from streamnb.sources.csv import read_csv

    return read_csv(reading)
