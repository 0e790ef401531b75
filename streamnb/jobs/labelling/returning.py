"""Give predictions back to a Python caller, in the kind of frame that was given."""

from functools import partial
from typing import Any

import pyarrow as pa

from streamnb.jobs.labelling.classification import Classification
from streamnb.jobs.labelling.predicting import Predicting
from streamnb.jobs.labelling.streaming import stream_predictions
from streamnb.jobs.reading.bad_rows import list_bad_rows
from streamnb.jobs.reading.parts import Part
from streamnb.outputs.columns import CATEGORY, Passed
from streamnb.sources import frames
from streamnb.sources.planning import Slice


def predictions_frame(job: Classification, passed: Passed) -> Any:
    """Lazy for a Dask frame."""
    predicting, frame = job.predicting(passed), job.inputs.frame
    if frames.is_dask(frame):
        meta = _classify_partition(frames.example_of(frame), predicting).iloc[:0]
        return frame.map_partitions(partial(_classify_partition, predicting=predicting), meta=meta)
    batches: list[pa.RecordBatch] = []
    _, bad_rows = stream_predictions(job, predicting, batches.append, None)
    list_bad_rows(bad_rows, job.options, None)
    return _like(frame, batches, predicting.schema)


def _classify_partition(frame: Any, predicting: Predicting) -> Any:
    part = Part(partial(frames.read_frame, frame, 0), (Slice(frames.FRAME, 0),), 0)
    return _like(frame, predicting.collect(part)[0], predicting.schema)


def _like(frame: Any, batches: list[pa.RecordBatch], schema: pa.Schema) -> Any:
    """The predictions in the library of `frame`; a pandas result has the frame's own index."""
    plain = pa.schema(
        field.with_type(pa.string()) if field.type == CATEGORY else field for field in schema
    )
    table = pa.Table.from_batches([batch.cast(plain) for batch in batches], plain)
    if hasattr(frame, "iloc"):
        return table.to_pandas().set_axis(frame.index[table["position"].to_numpy()])
    return type(frame)(table) if frames.library_of(frame) == "polars" else table
