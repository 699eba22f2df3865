"""Turn files, folders, globs and hub data sets into documents: find inputs, split them into pieces, read each piece."""

from chinese_electra.readers.finding import find_inputs
from chinese_electra.readers.inputs import Input, Piece, ReadOptions
from chinese_electra.readers.reading import read_piece
from chinese_electra.readers.report import describe_inputs
from chinese_electra.readers.splitting import split_input

__all__ = ["Input", "Piece", "ReadOptions", "describe_inputs", "find_inputs", "read_piece", "split_input"]
