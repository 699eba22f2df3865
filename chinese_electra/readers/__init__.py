"""Bytes to records: the only parser of users' files, for every command.

    finding      expands paths, globs, archives and hub names into `Input`s
    opening      opens one as bytes or text, through `compression`, `encodings` and `hub`
    parsing      detects its format, and runs the parser in `formats`

The parsed records have three uses:

    documents.read_piece   the documents of a corpus; `fields` chooses the text, and a bad record is counted
    data_file.DataFile     the examples of a task; `columns` and `exports` interpret them, and a bad record is an error
    documents.texts_in     every text of an evaluation file, to keep out of a corpus
"""

from chinese_electra.readers.documents import read_piece, split_input, texts_in
from chinese_electra.readers.finding import describe_inputs, find_inputs
from chinese_electra.readers.inputs import Input, Piece, ReadOptions

__all__ = ["Input", "Piece", "ReadOptions", "describe_inputs", "find_inputs", "read_piece", "split_input", "texts_in"]
