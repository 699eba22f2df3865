"""Score candidate words for a gap: by how likely a masked model finds them, or how original a discriminator does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from chinese_electra.common.devices import default_device
from chinese_electra.pretraining.stock_models import find_pair
from chinese_electra.tasks import loading

_ROWS_AT_ONCE = 32


class Gap(NamedTuple):
    before: str
    after: str
    candidates: Sequence[str]
    """All of one length, a token to a character."""


@dataclass
class Filler:
    role: str
    """`mlm` for a BERT or a generator, or `discriminator`."""
    model: Any
    tokenizer: Any

    def scores(self, gaps: Sequence[Gap]) -> Tensor:
        """[gaps, candidates]: higher for a better fit."""
        candidates = torch.tensor(
            [[self._ids(word) for word in gap.candidates] for gap in gaps], device=self.model.device
        )
        if self.role == "mlm":
            return self.chances(gaps).gather(2, candidates.mT).sum(1)
        rows = [(gap, word) for gap, words in zip(gaps, candidates.tolist(), strict=True) for word in words]
        return -self._outputs(rows).mean(1).view(len(gaps), -1)

    def chances(self, gaps: Sequence[Gap]) -> Tensor:
        """A masked model's log-probabilities, [gaps, the gap's length, vocabulary]."""
        masks = [self.tokenizer.mask_token_id] * len(gaps[0].candidates[0])
        return self._outputs([(gap, masks) for gap in gaps]).log_softmax(2)

    @torch.no_grad()
    def accuracy(self, gaps: Sequence[Gap], answers: Sequence[int]) -> float:
        self.model.eval()
        chosen = torch.cat([self.scores(batch).argmax(1).cpu() for batch in self.batches(gaps)])
        return 100 * (chosen == torch.tensor(answers)).float().mean().item()

    def batches(self, gaps: Sequence[Gap]) -> list[Sequence[Gap]]:
        size = max(1, _ROWS_AT_ONCE // (1 if self.role == "mlm" else len(gaps[0].candidates)))
        return [gaps[start : start + size] for start in range(0, len(gaps), size)]

    def _ids(self, word: str) -> list[int]:
        return self.tokenizer.convert_tokens_to_ids(list(word))

    def _outputs(self, rows: Sequence[tuple[Gap, list[int]]]) -> Tensor:
        tokenizer, device = self.tokenizer, self.model.device
        inputs, places = [], []
        for gap, filling in rows:
            before, after = tokenizer([gap.before, gap.after], add_special_tokens=False)["input_ids"]
            inputs.append(torch.tensor([tokenizer.cls_token_id, *before, *filling, *after, tokenizer.sep_token_id]))
            places.append(list(range(1 + len(before), 1 + len(before) + len(filling))))
        visible = pad_sequence(list(map(torch.ones_like, inputs)), True).to(device)
        logits = self.model(input_ids=pad_sequence(inputs, True).to(device), attention_mask=visible).logits
        return logits[torch.arange(len(rows))[:, None], torch.tensor(places)].float()


def load_fillers(source: str) -> list[Filler]:
    """The model, and a discriminator's generator if it has one. XLNet has neither kind of head."""
    config = loading.load_config(source)
    if config.model_type == "xlnet":
        return []
    sources = {"mlm": source}
    if "ElectraForPreTraining" in (config.architectures or ()) or source.endswith("discriminator"):
        generator = find_pair(source)[1]
        has_generator = generator and (Path(generator).is_dir() or not Path(source).is_dir())
        sources = {"discriminator": source} | ({"mlm": generator} if generator and has_generator else {})
    classes = {"mlm": "AutoModelForMaskedLM", "discriminator": "AutoModelForPreTraining"}
    tokenizer = loading.load_tokenizer(source, config)
    return [
        Filler(role, loading.load_whole(name, classes[role]).to(default_device()), tokenizer)
        for role, name in sources.items()
    ]
