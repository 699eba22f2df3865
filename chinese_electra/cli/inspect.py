"""`chinese-electra inspect`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chinese_electra.cli.shared import print_json
from chinese_electra.common.errors import UserError

_SAMPLE_TOKENS = 128


def command(
    corpus: Annotated[Path, Argument(metavar="CORPUS", help="A folder written by prepare.")],
    as_json: Annotated[bool, Option("--json", help="Print the statistics as JSON.")] = False,
    as_text: Annotated[bool, Option("--dump", help="Print the stored text, a document a line.")] = False,
    drops: Annotated[bool, Option("--drops", help="Print samples of what was dropped, by reason.")] = False,
) -> None:
    """Show a corpus's sources, lengths, drops, unknown characters and a masked sample.

    Example: chinese-electra inspect runs/corpus
    """
    from chinese_electra.corpus.inspect import drops_view, dump, full_view, inspect

    if as_json + as_text + drops > 1:
        raise UserError("--json, --dump and --drops are different views. Give one of them.")
    if as_json:
        print_json(inspect(corpus))
        return
    try:
        for line in dump(corpus) if as_text else (drops_view if drops else full_view)(inspect(corpus)):
            print(line)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would report it again on leaving
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    if not as_text and not drops:
        _print_masked_sample(corpus)


def _print_masked_sample(folder: Path) -> None:
    from itertools import groupby

    from rich.console import Console
    from rich.text import Text

    from chinese_electra.corpus.inspect import join_tokens
    from chinese_electra.corpus.shards import Corpus
    from chinese_electra.objectives.masking import masked_sample

    text = Text("\nA masked sample, with the chosen words in ⟦ ⟧:\n")
    for chosen, pairs in groupby(masked_sample(Corpus(folder), _SAMPLE_TOKENS), key=lambda pair: pair[1]):
        words = join_tokens(token for token, _ in pairs)
        text.append(*((f"⟦{words}⟧", "bold red") if chosen else (words,)))
    Console(soft_wrap=True).print(text)
