import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from chinese_electra.common.paths import SHIPPED_MINI


def command(
    out: Annotated[Path, Option(help="The output folder.")] = Path("runs/quickstart"),
    steps: Annotated[int | None, Option(help="ELECTRA's steps. Under 200, fine-tuning is cut short too.")] = None,
    seeds: Annotated[int | None, Option(help="How many fine-tuning seeds. Default: 3.")] = None,
    precision: Annotated[str, Option(help="auto, fp32, bf16 or fp16.")] = "auto",
) -> None:
    """Run the whole job in minutes, with no data of your own. The same command again resumes.

    Example: chinese-electra quickstart
    """
    from chinese_electra.bench.summary import format_leaderboard
    from chinese_electra.workflows.quickstart import quickstart

    result = quickstart(out=out, steps=steps, seeds=seeds, precision=precision)
    electra, bert = result.pretraining["electra"], result.pretraining["bert"]
    ratio = electra["heldout_detection_loss"] / electra["heldout_constant_guess_loss"]
    on_path = shutil.which("chinese-electra") is not None
    program = "chinese-electra" if on_path else shlex.quote(str(Path(sys.executable).with_name("chinese-electra")))
    print(f"""
{format_leaderboard(result.summary)}

Pretraining cost electra {electra["flops"]:.3g} FLOPs and bert {bert["flops"]:.3g}.
On held-out text, electra's detection loss ended at {ratio:.0%} of a constant guess's.

Scores   {result.results_csv} and {result.page}
Picture  {result.picture}
Model    {result.electra / "discriminator"}, which loads in stock Transformers

Next, fine-tune the shipped model on your own labelled file:
  {program} finetune --model {SHIPPED_MINI} --train comments.csv --out runs/comments
or see what pretraining on your own text would cost:
  {program} pipeline my_text.txt --preset small --dry-run""")
