"""The fully unrolled form of a program: a netlist that takes one row in each clock cycle."""
