"""C and Verilog generation from the intermediate representation."""
