"""Training: `create_setup` is backend-independent, and `run_training` runs it on one backend."""
