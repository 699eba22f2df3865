"""ELECTRA 15% (Clark et al. 2020): detection that is trained only where the generator was asked for a token."""

from torch import Tensor

from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class ChosenTokenDetection(ReplacedTokenDetection):
    def total(self, losses: Tensor, rows: MaskedBatch) -> Tensor:
        """The paper gives no divisor. ELECTRA's is kept, so that each remaining term weighs what it did."""
        return (losses.gather(1, rows.positions) * rows.weights).sum()

    def trained_part(self, values: Tensor, rows: MaskedBatch) -> Tensor:
        return values.gather(1, rows.positions)[rows.weights > 0]
