"""A parser for each format. Each takes a piece of a file, and yields (line number, record) pairs."""
