"""Functions that the compiler turns into machine code, and the structs that they operate on.

Conventions in this package:

- A *code* is a stored integer: value = code * step. `Q(v)` rounds v and applies the overflow mode,
  as docs/arithmetic.md defines. Float backends have step 1, and shifts do not change a float.
- A *batch* is the `context.row_count` rows of a signal that one call processes. A *weight block*
  is `BLOCK_HEIGHT` consecutive rows of a weight matrix.
- `vector_type` is a vector of zeros that selects an element type and a lane count. A function that
  also uses its value names it `zeros`.
- Struct fields are copied to locals before a hot loop, because the compiler must assume that any
  store changes them. Tuples pass such values to inlined functions in registers.
"""
