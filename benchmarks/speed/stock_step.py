"""The baseline: an ELECTRA step written with the stock Transformers classes.

It has fused attention, a fused optimiser and our precision, batch, dropout and masks, and it samples at the masked
positions only.
"""

import torch
from torch import Tensor

from chinese_electra.model.stock import to_stock
from chinese_electra.objectives.masking import SequenceBatch, mask_sequences
from chinese_electra.objectives.rtd import ReplacedTokenDetection
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import autocast


class StockStepper:
    def __init__(
        self,
        objective: ReplacedTokenDetection,
        settings: Settings,
        precision: str,
        attention: str = "sdpa",
        compiled: bool = False,
        micro_batch: int | None = None,
    ) -> None:
        self.settings, self.precision = settings, precision
        self._micro_batch = micro_batch or settings.batch_size
        self.device = next(objective.parameters()).device
        dropout = {"hidden_dropout_prob": settings.dropout, "attention_probs_dropout_prob": settings.dropout}
        self.discriminator, self.generator = (
            to_stock(network, "electra", **dropout) for network in objective.networks().values()
        )
        self.generator.electra.embeddings = self.discriminator.electra.embeddings
        self.generator.generator_lm_head.weight = self.discriminator.electra.embeddings.word_embeddings.weight
        for model in (self.discriminator, self.generator):
            model.set_attn_implementation(attention)
            if compiled:  # layer by layer, as ours are
                for layer in model.electra.encoder.layer:
                    layer.compile(dynamic=False)
        pair = torch.nn.ModuleList([self.discriminator, self.generator]).to(self.device).train()
        self.weights = list(pair.parameters())
        self.optimizer = torch.optim.AdamW(self.weights, 1e-5, eps=1e-6, fused=True)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")

    def step(self, batch: SequenceBatch, step: int) -> dict[str, Tensor]:
        micro_batches = [
            SequenceBatch(*fields) for fields in zip(*(field.split(self._micro_batch) for field in batch), strict=True)
        ]
        losses = torch.stack([self._pass(each, len(each.ids) / len(batch.ids)) for each in micro_batches]).sum(0)
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.weights, self.settings.optimizer.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return {"loss": losses[0], "mlm_loss": losses[1]}

    def _pass(self, batch: SequenceBatch, share: float) -> Tensor:
        """Add to the gradients, and return this micro-batch's share of the whole loss and of the generator's."""
        masked = mask_sequences(batch, self.settings.masking, MADE_UP_SPECIAL_IDS)
        chosen, originals = masked.weights > 0, masked.ids.gather(1, masked.positions)
        labels = torch.full_like(masked.ids, -100).scatter(1, masked.positions, originals.masked_fill(~chosen, -100))
        with autocast(self.device, self.precision):
            generated = self.generator(input_ids=masked.masked_ids, token_type_ids=masked.segments, labels=labels)
            with torch.no_grad():
                logits = generated.logits[torch.arange(len(labels), device=self.device)[:, None], masked.positions]
                # Asking for one sample would take a path that draws a random number for every logit.
                samples = torch.multinomial(logits.float().softmax(-1).flatten(0, 1), 2, replacement=True)[:, 0]
                corrupted = masked.ids.scatter(1, masked.positions, samples.view_as(chosen).where(chosen, originals))
            judged = self.discriminator(
                input_ids=corrupted, token_type_ids=masked.segments, labels=corrupted != masked.ids
            )
        loss = generated.loss + self.settings.detection.weight * judged.loss
        mlm_loss = generated.loss.detach()
        del generated, logits  # the backward pass does not need the logits
        self.scaler.scale(share * loss).backward()
        return share * torch.stack([loss.detach(), mlm_loss])
