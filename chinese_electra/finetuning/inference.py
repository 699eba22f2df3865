"""From examples to predictions, whatever runs the model: batch, pad, activate and decode. Does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from chinese_electra.finetuning.batches import micro_batches
from chinese_electra.tasks.features import FeatureEncoder, Features, pad
from chinese_electra.tasks.kinds.base import Kind, Outputs, Prediction
from chinese_electra.tasks.settings import FinetuneSettings

_CPU_BATCH_TOKENS = 1024
"""On a CPU, larger batches fall out of the cache and run slower."""


class Runner(ABC):
    feature_encoder: FeatureEncoder
    kind: Kind
    labels: Sequence[str]
    settings: FinetuneSettings

    @abstractmethod
    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The stock model's logits in fp32, by name. There is no `attention_mask` in `inputs` if nothing is padded."""

    @property
    def inference_batch_tokens(self) -> int:
        return _CPU_BATCH_TOKENS

    def padded_length(self, features: Features) -> int:
        return len(features.ids)

    def tokens(self, features: Features) -> int:
        """What `features` adds to a forward pass."""
        return self.padded_length(features) * len(features.sequences)

    def inputs(self, batch: Sequence[Features]) -> dict[str, np.ndarray]:
        feature_encoder, head = self.feature_encoder, self.kind.head
        sequences = [sequence for features in batch for sequence in features.sequences]
        length = max(map(self.padded_length, batch))
        # Only a head that reads the last token, as XLNet's does, needs the padding on the left.
        left = feature_encoder.pads_left and head.pools
        inputs = {"input_ids": pad([each.ids for each in sequences], length, feature_encoder.pad_id, left=left)}
        if feature_encoder.uses_type_ids:
            inputs["token_type_ids"] = pad([each.type_ids for each in sequences], length, 0, left=left)
        if any(len(each.ids) < length for each in sequences):
            inputs["attention_mask"] = pad([[1] * len(each.ids) for each in sequences], length, 0, left=left)
        return {name: head.shape_input(padded) for name, padded in inputs.items()}

    def logits(self, examples: Sequence[Any]) -> list[Outputs]:
        """For each example, each of its windows with its logits."""
        encoded = self.kind.encode(examples, self.feature_encoder, self.settings)
        windows = [window for own in encoded for window in own]
        found: dict[int, np.ndarray] = {}
        for indices in micro_batches(range(len(windows)), list(map(self.tokens, windows)), self.inference_batch_tokens):
            batch = [windows[index] for index in indices]
            found.update(zip(indices, self.kind.head.unbatch(self.run(self.inputs(batch)), batch), strict=True))
        in_order = (found[index] for index in range(len(windows)))
        return [[(window, next(in_order)) for window in own] for own in encoded]

    def outputs(self, examples: Sequence[Any]) -> list[Outputs]:
        """What the kind's `decode` and `probabilities` take."""
        activation = self.kind.head.activation
        return [[(window, activation(logits)) for window, logits in own] for own in self.logits(examples)]

    def predict(self, examples: Sequence[Any]) -> list[Prediction]:
        return [
            self.kind.decode(example, outputs, self.labels, self.settings)
            for example, outputs in zip(examples, self.outputs(examples), strict=True)
        ]
