"""Reading and writing tables: delimited text and Excel workbooks."""
