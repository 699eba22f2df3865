import os.path
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json
from chinese_electra.common.log import NOTICE, logger, printable

if TYPE_CHECKING:
    from rich.console import Console

    from chinese_electra.finetuning.detect import Passage

_CONFIDENT = 0.8


def command(
    model: Annotated[str, Argument(help="An exported pair's folder, or a discriminator alone.")],
    text: Annotated[str | None, Argument(help="The text to check.")] = None,
    file: Annotated[Path | None, Option(help="A text file to check, in place of TEXT.")] = None,
    threshold: Annotated[float, Option(help="Flag a character from this probability on. Higher flags fewer.")] = 0.5,
    suggestions: Annotated[int, Option(help="Other characters to offer for each.")] = 3,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Show which Chinese characters of a text look wrong, and what might stand there.

    Example: chinese-electra detect runs/tiny-export "如果你有什么问题，可已给我打电话。"
    """
    from rich.console import Console

    from chinese_electra.finetuning.detect import detect, proofread

    if text and os.path.isfile(text):  # noqa: PTH113, because Path's raises on a long text
        logger.log(NOTICE, "TEXT is the name of a file, and the name is what is checked. For its contents, use --file.")
    if as_json:
        print_json(detect(model, text, file=file, threshold=threshold, suggestions=suggestions, encoding=encoding))
        return
    console, count = Console(highlight=False, soft_wrap=True), 0
    for passage, flags in proofread(model, text, file, threshold, suggestions, encoding):
        if flags or file is None:  # of a file, only the lines to look at
            _show(console, passage, flags)
        count += len(flags)
    logger.info(f"Flagged at {threshold:g} or more: {count:,}.")


def _show(console: "Console", passage: "Passage", flags: list[dict[str, Any]]) -> None:
    """Brackets mark the characters too, for a log or a terminal without colour."""
    from rich.text import Text

    line, notes, done = Text(), [], 0
    for flag in flags:
        style = "bold red" if flag["score"] >= _CONFIDENT else "bold yellow"
        line.append(printable(passage.text[done : flag["start"] - passage.start])).append(f"[{flag['text']}]", style)
        done = flag["end"] - passage.start
        others = " ".join(suggestion["text"] for suggestion in flag["suggestions"])
        place, verdict = f"  {flag['line']}:{flag['column']}  ", f"  {flag['score']:.2f}"
        notes.append(Text.assemble(place, (flag["text"], style), verdict, (others and f"  → {others}", "green")))
    console.print(line.append(printable(passage.text[done:])), *notes, sep="\n")
