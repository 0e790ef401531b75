"""Prediction files, run directories, and the changes between runs."""
