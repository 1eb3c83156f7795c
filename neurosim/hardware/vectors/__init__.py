"""Golden vectors: the simulator's signal values for a stimulus."""
