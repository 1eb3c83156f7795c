"""Batch inference on a data set, and its metrics."""
