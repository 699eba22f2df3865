"""How much of the matching head is left after pretraining: the attention that a character gives to its match.

    python -m benchmarks.experiments.twin_attention DISCRIMINATOR... [--out benchmarks/results/twin_attention.csv]

The pairs are OCNLI's first 300 training pairs. A matching token is the same token in the other text. A model's score
is that of whichever head, in any layer, attends to those most.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.speed.report import report
from chinese_electra.tasks.catalog import load_task


@torch.no_grad()
def percent_on_matches(folder: Path, texts: list[str], pairs: list[str]) -> float:
    inputs = AutoTokenizer.from_pretrained(folder)(
        texts, pairs, padding=True, return_special_tokens_mask=True, return_tensors="pt"
    )
    ordinary, ids, segments = inputs.pop("special_tokens_mask") == 0, inputs["input_ids"], inputs["token_type_ids"]
    matches = (ids[:, :, None] == ids[:, None]) & (segments[:, :, None] != segments[:, None]) & ordinary[:, :, None]
    layers = AutoModel.from_pretrained(folder, attn_implementation="eager")(**inputs, output_attentions=True).attentions
    by_head = (torch.cat(layers, dim=1) * matches[:, None]).sum(dim=(0, 2, 3)) / matches.any(dim=2).sum()
    return round(100 * by_head.max().item(), 1)


def model_name(folder: Path) -> str:
    """A pipeline's exports are named after the pipeline's folder."""
    return (folder.parents[1] if folder.parent.name == "export" else folder.parent).name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    examples = load_task("ocnli_3k").splits["train"][:300]
    texts, pairs = [example.text for example in examples], [example.pair for example in examples]
    rows = [
        {"model": model_name(folder), "percent_on_twins": percent_on_matches(folder, texts, pairs)}
        for folder in arguments.folders
    ]
    report(rows, arguments.out)
