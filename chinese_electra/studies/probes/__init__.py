"""Measurements of a model beside its fine-tuned scores."""

from collections.abc import Sequence
from pathlib import Path

from chinese_electra.studies.probes.base import Probe
from chinese_electra.studies.probes.efficiency import CostProbe
from chinese_electra.studies.probes.fill_mask import Cloze, Prompting
from chinese_electra.studies.probes.robustness import Robustness, cilin_swaps, confusions, read_lexicon


def make_probes(names: Sequence[str], lexicon: Path | None) -> dict[str, Probe]:
    """Whatever a probe lacks is found now, before anything is pretrained."""
    probes: dict[str, Probe] = {"cloze": Cloze(), "prompt": Prompting(), "cost": CostProbe()}
    if "robustness" in names:
        confusions("homophone")
        probes["robustness"] = Robustness(read_lexicon(lexicon) if lexicon else cilin_swaps())
    return {name: probes[name] for name in names}
