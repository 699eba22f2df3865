"""`--init-from`: start from a stock ELECTRA pair, a discriminator alone, or a BERT, with a fresh schedule."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from chinese_electra.common.errors import UserError
from chinese_electra.model.shape import Stack
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.base import Objective
from chinese_electra.pretraining.settings import DETECTING
from chinese_electra.pretraining.stock_models import StockModel, find_pair, read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

# A rate that suits a random start would wipe out a trained one. This is 5e-5 for a base model, and 1.5e-4 for a small.
_RATE_TIMES_WIDTH = 5e-5 * 768
_NEW_GENERATOR_RATE = 5e-4
CANNOT_CONTINUE = ("albert", "xlnet", "distil")
FIXED_BY_CHECKPOINT = ("model.", "embeddings.", "start.")
FIXED_BY_ITS_GENERATOR = ("generator.", "detection.shar")
# No checkpoint holds the further losses' heads, and new ones would pull a trained encoder about.
# Overlapping segments serve those losses.
LEFT_OUT_OF_FAST = {
    "segment_overlap": 0,
    "optimizer.muon_learning_rate": None,
    "detection.correction_weight": 0,
    "detection.summary_weight": 0,
}


@dataclass
class WarmStart:
    main: StockModel
    generator: StockModel | None
    notes: list[str] = field(default_factory=list)
    """What was done, in plain words."""

    def settings(self, objective: str) -> dict[str, Any]:
        """The settings that follow from the checkpoint, by their dotted names."""
        main, generator = self.main, self.generator
        hidden = max(32, main.stack.hidden // 4 // 16 * 16)
        heads = hidden // 64 if hidden % 64 == 0 else 1
        generator_stack = generator.stack if generator else Stack(main.stack.layers, hidden, heads, 4 * hidden)
        shapes: dict[str, Any] = {"embeddings": main.tables, "model": main.stack, "generator": generator_stack}
        needs_generator = objective in DETECTING and generator is None
        return {f"{part}.{key}": value for part, shape in shapes.items() for key, value in asdict(shape).items()} | {
            "detection.sharing": "embeddings" if generator is None or _have_same_tables(main, generator) else "none",
            "start.local_attention": False,
            "start.matching_head": False,
            "start.alignment_head": False,
            "start.counted_table": False,
            "start.frequency_biases": True,
            "optimizer.learning_rate": _RATE_TIMES_WIDTH / main.stack.hidden,
            **LEFT_OUT_OF_FAST,
            "optimizer.generator_learning_rate": _NEW_GENERATOR_RATE if needs_generator else None,
        }

    def parent_record(self) -> dict[str, Any]:
        """What the run's export keeps of this model, which may be gone by then."""
        return {"longest_row": self.main.longest_row, "finetune_defaults": self.main.finetune_defaults}

    def load_into(self, objective: Objective) -> None:
        """Overwrite freshly initialised weights. What the checkpoint lacks keeps its fresh values."""
        for (role, network), source in zip(objective.networks().items(), (self.main, self.generator), strict=False):
            if source is not None:
                lacking = load_stock_weights(network, source.family, source.weights)
                self.notes.append(f"The {role} starts from {source.name}" + (", with a new head." if lacking else "."))


def open_warm_start(name: str, objective: str, vocabulary: Vocabulary) -> WarmStart:
    if objective in CANNOT_CONTINUE:
        raise UserError(f"--objective {objective} cannot continue a model. Leave out --init-from, or use rtd or mlm.")
    main_name, generator_name = find_pair(name)
    main = read_stock_model(main_name, "AutoModelForPreTraining" if objective in DETECTING else "AutoModelForMaskedLM")
    if load_vocabulary(main_name).tokens != vocabulary.tokens or main.tables.vocabulary < len(vocabulary):
        raise UserError(
            f"The corpus was prepared with another vocabulary than {main_name}'s, so its ids mean other characters. "
            f"Prepare it again with `--vocab {main_name}`."
        )
    start = WarmStart(main, None)
    if objective not in DETECTING:
        return start
    try:
        start.generator = _read_generator(generator_name, main, vocabulary)
    except UserError as error:
        start.notes.append(f"{error} A new generator, a quarter as wide, is trained on the shared embeddings.")
    else:
        if not _have_same_tables(main, start.generator):
            start.notes.append("The two networks' embeddings differ, so each keeps its own.")
    return start


def main_model_name(name: str) -> str:
    """The folder or hub name that holds the encoder to continue, and its vocabulary."""
    return find_pair(name)[0]


def _read_generator(name: str | None, main: StockModel, vocabulary: Vocabulary) -> StockModel:
    if name is None or not (Path(name).is_dir() if Path(main.name).is_dir() else main.family == "electra"):
        raise UserError(f"No generator comes with {main.name}.")
    try:
        generator = read_stock_model(name, "AutoModelForMaskedLM")
    except UserError as error:
        raise UserError(f"The generator is unusable: {error}") from error
    has_own_vocabulary = not Path(name).is_dir() or any(
        Path(name, file).exists() for file in ("vocab.txt", "tokenizer.json")
    )
    if generator.tables != main.tables or (has_own_vocabulary and load_vocabulary(name).tokens != vocabulary.tokens):
        raise UserError(f"The generator {name} does not fit: its vocabulary or embedding size is another.")
    return generator


def _have_same_tables(main: StockModel, generator: StockModel) -> bool:
    tables = [
        {name.partition(".")[2]: weight for name, weight in model.weights.items() if ".embeddings." in name}
        for model in (main, generator)
    ]
    return all(torch.allclose(weight, tables[1][name], atol=1e-6) for name, weight in tables[0].items())
