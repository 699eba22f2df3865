"""ELECTRA 15% (Clark et al. 2020): the detection loss covers only the positions that were chosen for masking."""

from dataclasses import replace

from torch import Tensor

from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class Electra15(ReplacedTokenDetection):
    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(replace(config, detection=config.detection.for_rival()))

    def sum_losses(self, losses: Tensor, batch: MaskedBatch) -> Tensor:
        """The paper gives no divisor. ELECTRA's is kept, so that each remaining term has the weight that it had."""
        return (losses.gather(1, batch.positions) * batch.weights).sum()

    def at_trained_positions(self, values: Tensor, batch: MaskedBatch) -> Tensor:
        return values.gather(1, batch.positions)[batch.weights > 0]
