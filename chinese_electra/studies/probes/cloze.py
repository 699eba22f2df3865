"""Fill in one hidden character of text that the model has not seen."""

from collections.abc import Sequence
from random import Random

import torch

from chinese_electra.bench.cells import Trial
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.studies.probes.fillers import Filler, Gap, load_fillers
from chinese_electra.text.word_counts import is_han

_GAPS = 400
_CHOICES = 10
_CONTEXT = 14


class Cloze(Probe):
    """A discriminator cannot name a character, so every model also chooses among ten, drawn by their frequency."""

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        return list(trials)

    def measure(self, subject: Subject, trials: Sequence[Trial]) -> dict[str, float]:
        texts = [trial.task.kind.group(example) for trial in trials for example in trial.task.splits[trial.split]]
        gaps, answers = make_gaps(texts, Random(subject.seed))
        figures = {}
        for filler in load_fillers(subject.entrant.source) if gaps else ():
            figures[f"cloze, of ten ({filler.role})"] = filler.accuracy(gaps, answers)
            if filler.role == "mlm":
                figures["cloze, open (mlm)"] = _open_accuracy(filler, gaps, answers)
        return figures


def make_gaps(texts: Sequence[str], random: Random) -> tuple[list[Gap], list[int]]:
    places = [(text, index) for text in texts for index, character in enumerate(text) if is_han(character)]
    gaps, answers = [], []
    if len({text[index] for text, index in places}) >= _CHOICES:
        for text, index in random.sample(places, min(_GAPS, len(places))):
            choices = {text[index]}
            while len(choices) < _CHOICES:
                other, at = random.choice(places)
                choices.add(other[at])
            candidates = random.sample(sorted(choices), _CHOICES)
            gaps.append(Gap(text[:index][-_CONTEXT:], text[index + 1 :][:_CONTEXT], candidates))
            answers.append(candidates.index(text[index]))
    return gaps, answers


@torch.no_grad()
def _open_accuracy(filler: Filler, gaps: Sequence[Gap], answers: Sequence[int]) -> float:
    best = torch.cat([filler.chances(batch)[:, 0].argmax(1) for batch in filler.batches(gaps)])
    named = zip(filler.tokenizer.convert_ids_to_tokens(best.tolist()), gaps, answers, strict=True)
    return 100 * sum(token == gap.candidates[answer] for token, gap, answer in named) / len(gaps)
