"""Every objective, by the name that `--objective` takes. Other code reads a class's traits, never its name."""

from chinese_electra.objectives.adversarial import AdversarialDetection
from chinese_electra.objectives.albert import MlmWithSentenceOrder
from chinese_electra.objectives.all_tokens_mlm import AllTokensMlm
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.distillation import DistilledDetection, DistilledMlm
from chinese_electra.objectives.electra_15 import Electra15
from chinese_electra.objectives.mask_proposal import MaskProposal
from chinese_electra.objectives.mlm import MaskedLanguageModelling
from chinese_electra.objectives.replace_mlm import ReplaceMlm
from chinese_electra.objectives.rtd import ReplacedTokenDetection
from chinese_electra.objectives.two_stage import TwoStageDetection
from chinese_electra.objectives.xlnet import PermutationLanguageModelling

OBJECTIVES: dict[str, type[Objective]] = {
    "rtd": ReplacedTokenDetection,
    "mlm": MaskedLanguageModelling,
    "electra-15": Electra15,
    "replace-mlm": ReplaceMlm,
    "all-tokens-mlm": AllTokensMlm,
    "mask-proposal": MaskProposal,
    "albert": MlmWithSentenceOrder,
    "xlnet": PermutationLanguageModelling,
    "distil": DistilledDetection,
    "distil-mlm": DistilledMlm,
}
TRAINING_VARIANTS: dict[str, dict[str, type[Objective]]] = {
    "two-stage": {"rtd": TwoStageDetection},
    "adversarial": {"rtd": AdversarialDetection},
}
"""For each `detection.training` other than `joint`, the objectives that can be trained that way."""


def objective_class(config: ObjectiveConfig) -> type[Objective]:
    return (OBJECTIVES | TRAINING_VARIANTS.get(config.detection.training, {}))[config.objective]


def build_objective(config: ObjectiveConfig) -> Objective:
    """Its weights are placeholders until `initialise` or a checkpoint fills them."""
    return objective_class(config)(config)
