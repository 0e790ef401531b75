"""Read pandas, Polars and Arrow frames as though they were files."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.errors import InputError, UsageError, reason
from streamnb.sources.batching import even_batches
from streamnb.sources.columns import array_of
from streamnb.sources.fields import Field, match_name, missing_field
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.sources.raw import BATCH_ROWS, Raw, column_at, find_column
from streamnb.sources.reader import Request
from streamnb.sources.reports import Reading, SliceReport
from streamnb.sources.rows import Rows
from streamnb.strings import encodable

FRAME = InputFile("frame", 0, "", "parquet")


def library_of(frame: Any) -> str:
    return type(frame).__module__.partition(".")[0]


def is_dask(frame: Any) -> bool:
    return hasattr(type(frame), "to_delayed")


def example_of(frame: Any) -> Any:
    """Something with the frame's columns and types that is cheap to read."""
    if is_dask(frame):
        from dask.dataframe.dispatch import make_meta, meta_nonempty

        return meta_nonempty(make_meta(frame))
    return frame.iloc[:1000] if hasattr(frame, "iloc") else frame


def as_table(frame: Any, fields: Sequence[Field]) -> pa.Table:
    """The frame in Arrow, sharing its memory where the library allows."""
    try:
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            return _from_pandas(frame, fields)
        if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
            return pa.table(frame)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"Cannot read the frame: {reason(error)}.") from error
    raise UsageError(
        f"Inputs are paths, or a pandas, Polars, Arrow or Dask frame, not {type(frame)}."
    )


def _from_pandas(frame: Any, fields: Sequence[Field]) -> pa.Table:
    """Only the wanted columns, since others may hold objects that Arrow cannot."""
    names, columns = {str(name): name for name in frame.columns}, {}
    for field in fields:
        name = match_name(field.name, names) or match_name(field.name.partition(".")[0], names)
        if name is None and field.flag:
            raise missing_field(FRAME.path, field, names)
        if name is None or name in columns:
            continue
        try:
            columns[name] = pa.array(frame[names[name]], from_pandas=True)
        except (pa.ArrowException, UnicodeError):
            series = frame[names[name]]
            values = series.astype(object).where(series.notna(), None).tolist()
            values = [encodable(value) if isinstance(value, str) else value for value in values]
            columns[name] = array_of(values, field, FRAME.path)
    return pa.table(columns)


def read_frame(
    frame: Any, first_row: int, request: Request, reports: list[SliceReport]
) -> Iterator[tuple[Rows, int]]:
    table = as_table(frame, request.fields)
    reading = Reading(Slice(FRAME, 0), request.fields, request.skips_bad_rows)
    reading.report.rows = len(table)
    reports.append(reading.report)
    paths = [find_column(field.name, table.schema) for field in request.fields]
    for field, path in zip(request.fields, paths, strict=True):
        if path is None and field.flag:
            raise missing_field(FRAME.path, field, table.column_names)

    def reads(position: int) -> Iterator[tuple[Reading, Raw]]:
        for batch in table.to_batches(BATCH_ROWS):
            positions = np.arange(position, position + len(batch))
            yield reading, Raw([column_at(batch, path) for path in paths], positions, batch.nbytes)
            position += len(batch)

    return even_batches(reads(first_row), request.fields, request.most_text_bytes)
