"""What the pipelines share: one argument, a log, and streamnb's exit statuses."""

import argparse
import json
import logging
import sys
from collections.abc import Callable, Iterable
from typing import Any

import streamnb

Steps = Iterable[tuple[str, Any]]
"""The name and the result of each step, as it finishes."""


def run(pipeline: Callable[[str], Steps]) -> None:
    """Print one line of JSON for each step. Messages go to standard error."""
    parser = argparse.ArgumentParser(description=pipeline.__doc__)
    parser.add_argument("config", help="TOML file of options; see configs/")
    config = parser.parse_args().config
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("streamnb").setLevel(logging.INFO)
    try:
        for step, result in pipeline(config):
            print(json.dumps({"step": step, **result.to_dict()}), flush=True)
    except streamnb.StreamnbError as error:
        print(json.dumps({"error": str(error)}), file=sys.stderr)
        sys.exit(error.exit_status)
