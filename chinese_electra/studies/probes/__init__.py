"""Measurements of a model beside its fine-tuned scores."""

from collections.abc import Sequence
from pathlib import Path

from chinese_electra.studies.probes.base import Probe
from chinese_electra.studies.probes.cloze import Cloze
from chinese_electra.studies.probes.cost import Cost
from chinese_electra.studies.probes.prompt import Prompting
from chinese_electra.studies.probes.robustness import Robustness
from chinese_electra.text.synonyms import cilin_swaps, read_lexicon
from chinese_electra.text.typos import confusions


def make_probes(names: Sequence[str], lexicon: Path | None) -> dict[str, Probe]:
    """Whatever a probe lacks is found now, before anything is pretrained."""
    probes: dict[str, Probe] = {"cloze": Cloze(), "prompt": Prompting(), "cost": Cost()}
    if "robustness" in names:
        confusions("homophone")
        probes["robustness"] = Robustness(read_lexicon(lexicon) if lexicon else cilin_swaps())
    return {name: probes[name] for name in names}
