"""Tell the user which rows were skipped."""

import json
from collections.abc import Sequence

from streamnb import locations
from streamnb.jobs.reading.inputs import Inputs
from streamnb.options.commands import TakesInput
from streamnb.progress import log
from streamnb.sources.reports import BadRow
from streamnb.store.directory import check_outside_models
from streamnb.strings import counted


def check_bad_rows_file(options: TakesInput, inputs: Inputs) -> None:
    """For a command that does not own the model's directory."""
    if options.bad_rows:
        location = locations.absolute(options.bad_rows)
        inputs.check_apart("--bad-rows file", location)
        check_outside_models(location, locations.absolute(options.model))


def list_bad_rows(rows: Sequence[BadRow], options: TakesInput, default: str | None) -> str | None:
    """Returns where they were written; with nowhere to write, they are logged."""
    location = locations.absolute(options.bad_rows) if options.bad_rows else default
    if not rows:
        return None
    if location is None:
        for row in rows:
            log.warning(f"Skipped {row}.")
        return None
    lines = (
        json.dumps({k: v for k, v in vars(row).items() if v is not None}) + "\n" for row in rows
    )
    locations.write(location, "".join(lines).encode(), durable=False)
    log.warning(
        f"Skipped {counted(len(rows), 'bad row')}, listed in {location}. The first is {rows[0]}."
    )
    return location
