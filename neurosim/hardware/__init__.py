"""Bit-exact C, Verilog and golden vectors, and verification of hardware traces."""
