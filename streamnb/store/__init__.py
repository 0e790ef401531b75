"""The model directory: versions, batches, and atomic publishing (docs/model-format.md)."""
