"""Save a model's first layers as they are: the simplest way to a smaller encoder, and so a rival of `mini`.

python -m benchmarks.experiments.first_layers google-bert/bert-base-chinese --layers 3 --out runs/bert-3-layers
"""

import argparse
from pathlib import Path

from transformers import AutoModel, AutoTokenizer


def save_first_layers(model: str, layers: int, out: Path) -> None:
    AutoModel.from_pretrained(model, num_hidden_layers=layers).save_pretrained(out)
    AutoTokenizer.from_pretrained(model).save_pretrained(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("--layers", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    save_first_layers(options.model, options.layers, options.out)


if __name__ == "__main__":
    main()
