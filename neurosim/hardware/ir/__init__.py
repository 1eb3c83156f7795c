"""The intermediate representation from which C and Verilog are generated."""
