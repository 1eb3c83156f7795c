"""Diagnosis of a training run that failed to learn."""
