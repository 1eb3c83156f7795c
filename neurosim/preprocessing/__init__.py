"""Conversion of a data set to network inputs and targets, and train/test splitting."""
