"""Size limits for loaded data. Each is checked before the memory is allocated."""

MAX_TABLE_BYTES = 2**30  # the decompressed text of a table
MAX_WORKBOOK_BYTES = 2**28  # the decompressed contents of an .xlsx file
MAX_ARRAY_BYTES = 2**32  # a decompressed .npz or IDX file, an image directory, or a text column
MAX_COLUMNS = 100_000
MAX_CELLS = 2**29  # rows times columns
MAX_IMAGE_PIXELS = 2**26  # per image file
