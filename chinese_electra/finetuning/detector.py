"""A discriminator that scores each character of a passage, and a generator that offers others in its place."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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
"""The tokens on either side that the generator sees."""
_WINDOW_OVERLAP = 0.25
_TOKENS_AT_ONCE = 2048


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
        if (getattr(config, "pretraining", None) or {}).get("untrained_head"):
            raise UserError(f"{model} is from before its run began to train detection. Export a later step.")
        self._device = default_device()
        self._discriminator = loading.load_whole(source, "ElectraForPreTraining").to(self._device)
        self._tokenizer = loading.load_tokenizer(source, config)
        self.feature_encoder, traits = FeatureEncoder(self._tokenizer), loading.model_traits(config)
        self._max_length = min(filter(None, (traits.positions, traits.longest_sequence)))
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
    def replaced_probs(self, passages: Sequence[TokenizedText]) -> list[list[tuple[int, float]]]:
        """Each token's index and its probability of having been replaced. [UNK] is left out: it hides the text."""
        sequences, positions, unknown_id = [], [], self.feature_encoder.unknown_id
        for number, tokens in enumerate(passages):
            covered = 0
            for features in self.feature_encoder.windows(tokens, self._max_length, _WINDOW_OVERLAP):
                sequences.append(features)
                positions.append((number, covered - features.owned.start))
                covered += len(features.owned)
        found: list[list[tuple[int, float]]] = [[] for _ in passages]
        for batch, inputs in self._batches(sequences):
            with without_cudnn_attention(self._device):
                probs = self._discriminator(**inputs).logits.float().sigmoid().tolist()
            for index, token_probs in zip(batch, probs, strict=True):
                features, (number, shift) = sequences[index], positions[index]
                known = [
                    position
                    for position in features.owned
                    if features.ids[features.text_start + position] != unknown_id
                ]
                found[number] += [(shift + position, token_probs[features.text_start + position]) for position in known]
        return [sorted(each) for each in found]

    @torch.inference_mode()
    def suggest(self, flagged: Sequence[tuple[TokenizedText, int]], count: int) -> list[list[tuple[str, float]]]:
        """The likeliest other Chinese characters for each flagged token, which alone is masked."""
        suggestions: list[list[tuple[str, float]]] = [[] for _ in flagged]
        if self._generator is None or not self._characters:
            return suggestions
        reach, sequences, positions = min(CONTEXT, (self._max_length - 3) // 2), [], []
        for tokens, token in flagged:
            before, after = tokens.ids[max(0, token - reach) : token], tokens.ids[token + 1 : token + 1 + reach]
            sequences.append(self.feature_encoder.encode([*before, self._tokenizer.mask_token_id, *after]))
            positions.append(sequences[-1].text_start + len(before))
        generator, candidates = self._generator, torch.tensor(list(self._characters), device=self._device)
        for batch, inputs in self._batches(sequences):
            with without_cudnn_attention(self._device):
                hidden = generator.electra(**inputs)[0][range(len(batch)), [positions[index] for index in batch]]
            probs = generator.generator_lm_head(generator.generator_predictions(hidden)).float().softmax(1)
            best = probs[:, candidates].topk(min(count + 1, len(candidates)))
            for index, ids, values in zip(batch, candidates[best.indices].tolist(), best.values.tolist(), strict=True):
                tokens, token = flagged[index]
                others = [
                    (self._characters[each], value)
                    for each, value in zip(ids, values, strict=True)
                    if each != tokens.ids[token]
                ]
                suggestions[index] = others[:count]
        return suggestions

    def _batches(self, sequences: Sequence[Features]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        for batch in micro_batches(
            range(len(sequences)), [len(features.ids) for features in sequences], _TOKENS_AT_ONCE
        ):
            ids = [torch.tensor(sequences[index].ids) for index in batch]
            inputs = {
                "input_ids": pad_sequence(ids, True, self.feature_encoder.pad_id),
                "attention_mask": pad_sequence([torch.ones_like(each) for each in ids], True),
            }
            yield batch, {name: values.to(self._device) for name, values in inputs.items()}
