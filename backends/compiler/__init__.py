"""Compiles plain Python functions over structs and SIMD vectors to machine code, through Numba.

Kernels import `structs`, `lanes` and `linking`, which import neither Numba nor llvmlite.
`compiling` loads cached code with llvmlite alone. Only on a cache miss does it import
`translation` and the lowering modules, which extend Numba with those types and functions.
"""
