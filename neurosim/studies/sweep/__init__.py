"""Parameter sweeps: one training run per combination of settings and seed."""
