"""Save a small model of today's format: `python tests/saved_models/save.py`.

Run it once for each new format version. The models of earlier formats stand for those that
users have, and are never made again.
"""

import json
import shutil
from pathlib import Path

import fsspec

import streamnb
from streamnb.store.records import FORMAT_VERSION

SAMPLE = Path(streamnb.__file__).parent / "sample"


def save(folder):
    folder.mkdir()
    (folder / "inputs").mkdir()
    # A model records its inputs' paths, so they are read from a place that any machine has.
    urls = {}
    for name in ("train", "new", "holdout"):
        source = shutil.copy(SAMPLE / f"{name}.jsonl", folder / "inputs")
        urls[name] = f"memory://data/{name}.jsonl"
        fsspec.filesystem("memory").pipe(urls[name], Path(source).read_bytes())

    model = folder / "model"
    streamnb.train(urls["train"], model, batch="first")
    streamnb.update(urls["new"], model, batch="second")
    streamnb.update(urls["holdout"], model, batch="mistake")
    streamnb.forget("mistake", model)
    streamnb.prune(model)

    texts = [json.loads(line)["text"] for line in (SAMPLE / "inbox.jsonl").read_text().splitlines()]
    probabilities = streamnb.load(model).predict_proba(texts).round(7).tolist()
    expected = {
        "counts_digest": streamnb.info(model).counts_digest,
        "probabilities": dict(zip(texts, probabilities, strict=True)),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    save(Path(__file__).parent / f"format-{FORMAT_VERSION}")
