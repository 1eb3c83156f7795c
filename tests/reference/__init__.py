"""Reference implementations of docs/arithmetic.md in exact fractions, independent of neurosim."""
