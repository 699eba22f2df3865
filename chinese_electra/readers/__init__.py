"""Bytes to records: the only parser of users' files, for every command.

`parsing` tells a file's format, and `formats` holds a parser for each. Three things are made of the records:
documents for a corpus (`read_piece`), the examples of a task (`data_file.DataFile`), and every text of an evaluation
file (`texts_in`).
"""

from chinese_electra.readers.documents import read_piece, split_input, texts_in
from chinese_electra.readers.finding import describe_inputs, find_inputs
from chinese_electra.readers.inputs import Input, Piece, ReadOptions

__all__ = ["Input", "Piece", "ReadOptions", "describe_inputs", "find_inputs", "read_piece", "split_input", "texts_in"]
