"""A network plan compiled for a backend, and the loop that runs it on batches."""
