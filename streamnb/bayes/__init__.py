"""Counts, weights, tuning and metrics. Nothing here knows of files or of Dask."""
