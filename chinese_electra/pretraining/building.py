"""Build the networks of an objective. Their weights are placeholders until `initialise` or a checkpoint fills them."""

from dataclasses import replace

from chinese_electra.model.encoder import Embeddings, Encoder, ResidualEmbeddings
from chinese_electra.model.networks import Albert, Discriminator, MaskedLanguageModel
from chinese_electra.objectives.adversarial import AdversarialDetection
from chinese_electra.objectives.albert import MaskedModellingWithOrder
from chinese_electra.objectives.all_tokens_mlm import AllTokensMlm
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.distillation import DistilledDetection
from chinese_electra.objectives.electra_15 import ChosenTokenDetection
from chinese_electra.objectives.generation import CountedGenerator, Generator
from chinese_electra.objectives.mask_proposal import MaskProposal
from chinese_electra.objectives.mlm import MaskedLanguageModelling
from chinese_electra.objectives.replace_mlm import ReplaceMlm
from chinese_electra.objectives.rtd import ReplacedTokenDetection
from chinese_electra.objectives.two_stage import TwoStageDetection
from chinese_electra.objectives.xlnet import PermutationModelling
from chinese_electra.pretraining.settings import Settings


def build_objective(settings: Settings) -> Objective:
    embedding_config, encoder_config, dropout, detection = (
        settings.embeddings,
        settings.model,
        settings.dropout,
        settings.detection,
    )
    match settings.objective:
        case "mlm":
            model = MaskedLanguageModel(Encoder(Embeddings(embedding_config), encoder_config, dropout))
            return MaskedLanguageModelling(model, detection.summary_weight)
        case "albert":
            return MaskedModellingWithOrder(
                Albert(Encoder(Embeddings(embedding_config), encoder_config, dropout, one_layer=True))
            )
        case "xlnet":
            return PermutationModelling(embedding_config, encoder_config, dropout)
        case "mask-proposal":
            encoder = Encoder(Embeddings(embedding_config), encoder_config, dropout)
            # Without dropout, it gives the same scores when it draws the masks and when it learns.
            proposer = Discriminator(Encoder(encoder.embeddings, settings.generator, 0.0))
            return MaskProposal(MaskedLanguageModel(encoder), proposer, detection.rival_summary_weight)

    encoder, generator = _encoder_and_generator(settings)
    match settings.objective:
        case "replace-mlm":
            return ReplaceMlm(MaskedLanguageModel(encoder), generator, detection)
        case "all-tokens-mlm":
            return AllTokensMlm(MaskedLanguageModel(encoder), generator, detection)
        case "electra-15":
            alone = replace(detection, correction_weight=0, summary_weight=detection.rival_summary_weight)
            return ChosenTokenDetection(Discriminator(encoder), generator, alone)
        case "distil":
            return DistilledDetection(Discriminator(encoder), generator, detection, settings.distillation)
    if detection.training == "joint":
        return ReplacedTokenDetection(Discriminator(encoder), generator, detection)
    assert isinstance(generator, MaskedLanguageModel)
    schedule = TwoStageDetection if detection.training == "two-stage" else AdversarialDetection
    return schedule(Discriminator(encoder), generator, detection)


def _encoder_and_generator(settings: Settings) -> tuple[Encoder, Generator]:
    embedding_config, dropout, detection = settings.embeddings, settings.dropout, settings.detection
    embeddings = Embeddings(embedding_config)
    if detection.generator != "network":
        return Encoder(embeddings, settings.model, dropout), CountedGenerator(
            detection.generator, embedding_config.vocabulary
        )
    # A generator that is to be frozen cannot share.
    sharing = "none" if detection.training == "two-stage" else detection.sharing
    encoder = Encoder(
        ResidualEmbeddings(embeddings) if sharing == "disentangled" else embeddings, settings.model, dropout
    )
    if sharing == "everything":
        return encoder, MaskedLanguageModel(encoder)
    generators_own = Embeddings(embedding_config) if sharing == "none" else embeddings
    return encoder, MaskedLanguageModel(Encoder(generators_own, settings.generator, dropout))
