"""A network with its options, preprocessing and training state, and its file format."""
