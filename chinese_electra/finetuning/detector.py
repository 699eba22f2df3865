"""A discriminator that judges each character of a passage, and a generator that offers others in its place."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.resolver import find_model, find_pair
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.batches import micro_batches
from chinese_electra.model.devices import default_device, without_cudnn_attention
from chinese_electra.tasks.features import FeatureEncoder, Features, TokenizedText
from chinese_electra.text.word_counts import is_han

CONTEXT = 32
"""The tokens on either side that a suggestion rests on."""
_WINDOW_OVERLAP = 0.25
_TOKENS_AT_ONCE = 2048


class Verdict(NamedTuple):
    token: int
    """Its place among the passage's tokens."""
    chance: float
    """That it was replaced."""


class Detector:
    def __init__(self, model: str | Path, suggests: bool) -> None:
        name, generator_name = find_pair(str(model))
        source = find_model(name if isinstance(model, str) else Path(name))
        config = loading.load_config(source)
        if config.model_type != "electra" or "ElectraForPreTraining" not in (
            config.architectures or ["ElectraForPreTraining"]
        ):
            found = (config.architectures or [config.model_type])[0]
            raise UserError(f"{model} is a {found}, which cannot detect. Give an ELECTRA discriminator, or its export.")
        self._device = default_device()
        self._discriminator = loading.load_whole(source, "ElectraForPreTraining").to(self._device)
        self._tokenizer = loading.load_tokenizer(source, config)
        self.feature_encoder, traits = FeatureEncoder(self._tokenizer), loading.model_traits(config)
        self._row_length = min(filter(None, (traits.positions, traits.longest_sequence)))
        self._generator = self._load_generator(name, generator_name) if suggests else None
        self._characters = {index: token for token, index in self._tokenizer.get_vocab().items() if is_han(token)}

    def _load_generator(self, discriminator: str, name: str | None) -> Any:
        try:
            if name is None:
                raise UserError(f"No generator comes with {discriminator}.")
            generator = loading.load_whole(find_model(name), "ElectraForMaskedLM")
            if generator.config.vocab_size != self._discriminator.config.vocab_size:
                raise UserError(f"{name} has another vocabulary.")
        except UserError as error:
            logger.log(NOTICE, f"{error} Nothing will be suggested.")
            return None
        return generator.to(self._device)

    @torch.inference_mode()
    def judge(self, passages: Sequence[TokenizedText]) -> list[list[Verdict]]:
        """A token that the vocabulary lacks gets no verdict: the model cannot see it."""
        rows, places = [], []
        for number, tokens in enumerate(passages):
            judged = 0
            for row in self.feature_encoder.window_features(tokens, self._row_length, _WINDOW_OVERLAP):
                rows.append(row)
                places.append((number, judged - row.owned.start))
                judged += len(row.owned)
        verdicts: list[list[Verdict]] = [[] for _ in passages]
        for batch, inputs in self._batches(rows):
            with without_cudnn_attention(self._device):
                chances = self._discriminator(**inputs).logits.float().sigmoid().tolist()
            for index, line in zip(batch, chances, strict=True):
                row, (number, shift) = rows[index], places[index]
                known = [place for place in row.owned if row.ids[row.first + place] != self.feature_encoder.unknown_id]
                verdicts[number] += [Verdict(shift + place, line[row.first + place]) for place in known]
        return [sorted(each) for each in verdicts]

    @torch.inference_mode()
    def suggest(self, doubts: Sequence[tuple[TokenizedText, int]], count: int) -> list[list[tuple[str, float]]]:
        """The likeliest other Chinese characters for each doubted token, which alone is masked."""
        suggestions: list[list[tuple[str, float]]] = [[] for _ in doubts]
        if self._generator is None or not self._characters:
            return suggestions
        reach, rows, places = min(CONTEXT, (self._row_length - 3) // 2), [], []
        for tokens, token in doubts:
            before, after = tokens.ids[max(0, token - reach) : token], tokens.ids[token + 1 : token + 1 + reach]
            rows.append(self.feature_encoder.encode([*before, self._tokenizer.mask_token_id, *after]))
            places.append(rows[-1].first + len(before))
        generator, candidates = self._generator, torch.tensor(list(self._characters), device=self._device)
        for batch, inputs in self._batches(rows):
            with without_cudnn_attention(self._device):
                hidden = generator.electra(**inputs)[0][range(len(batch)), [places[index] for index in batch]]
            chances = generator.generator_lm_head(generator.generator_predictions(hidden)).float().softmax(1)
            best = chances[:, candidates].topk(min(count + 1, len(candidates)))
            for index, ids, values in zip(batch, candidates[best.indices].tolist(), best.values.tolist(), strict=True):
                tokens, token = doubts[index]
                others = [
                    (self._characters[each], value)
                    for each, value in zip(ids, values, strict=True)
                    if each != tokens.ids[token]
                ]
                suggestions[index] = others[:count]
        return suggestions

    def _batches(self, rows: Sequence[Features]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        for batch in micro_batches(range(len(rows)), [len(row.ids) for row in rows], _TOKENS_AT_ONCE):
            ids = [torch.tensor(rows[index].ids) for index in batch]
            inputs = {
                "input_ids": pad_sequence(ids, True, self.feature_encoder.pad_id),
                "attention_mask": pad_sequence([torch.ones_like(each) for each in ids], True),
            }
            yield batch, {name: values.to(self._device) for name, values in inputs.items()}
