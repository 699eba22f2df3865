"""Probes that fill a gap in a text, with a masked model or a discriminator: cloze tests and prompts."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from chinese_electra.bench.eval_jobs import TaskConfig
from chinese_electra.common.resolver import find_pair
from chinese_electra.finetuning import loading
from chinese_electra.model.devices import default_device
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.tasks.task_file import Prompt
from chinese_electra.text.word_counts import is_han

_SEQUENCES_PER_PASS = 32


class Gap(NamedTuple):
    before: str
    after: str
    candidates: Sequence[str]
    """All of one length, with one token for each character."""


@dataclass
class Filler:
    """Scores a gap's candidates: by a masked model's likelihood, or by how original a discriminator finds them."""

    role: str
    """`mlm` for a BERT or a generator, or `discriminator`."""
    model: Any
    tokenizer: Any

    def scores(self, gaps: Sequence[Gap]) -> Tensor:
        """[gaps, candidates]: higher for a better fit."""
        candidates = torch.tensor(
            [[self._ids(word) for word in gap.candidates] for gap in gaps], device=self.model.device
        )
        if self.role == "mlm":
            return self.log_probs(gaps).gather(2, candidates.mT).sum(1)
        filled = [(gap, word) for gap, words in zip(gaps, candidates.tolist(), strict=True) for word in words]
        return -self._outputs(filled).mean(1).view(len(gaps), -1)

    def log_probs(self, gaps: Sequence[Gap]) -> Tensor:
        """A masked model's log-probabilities, [gaps, the gap's length, vocabulary]."""
        masks = [self.tokenizer.mask_token_id] * len(gaps[0].candidates[0])
        return self._outputs([(gap, masks) for gap in gaps]).log_softmax(2)

    @torch.no_grad()
    def accuracy(self, gaps: Sequence[Gap], answers: Sequence[int]) -> float:
        self.model.eval()
        chosen = torch.cat([self.scores(batch).argmax(1).cpu() for batch in self.batches(gaps)])
        return 100 * (chosen == torch.tensor(answers)).float().mean().item()

    def batches(self, gaps: Sequence[Gap]) -> list[Sequence[Gap]]:
        size = max(1, _SEQUENCES_PER_PASS // (1 if self.role == "mlm" else len(gaps[0].candidates)))
        return [gaps[start : start + size] for start in range(0, len(gaps), size)]

    def _ids(self, word: str) -> list[int]:
        return self.tokenizer.convert_tokens_to_ids(list(word))

    def _outputs(self, filled: Sequence[tuple[Gap, list[int]]]) -> Tensor:
        tokenizer, device = self.tokenizer, self.model.device
        inputs, positions = [], []
        for gap, filling in filled:
            before, after = tokenizer([gap.before, gap.after], add_special_tokens=False)["input_ids"]
            inputs.append(torch.tensor([tokenizer.cls_token_id, *before, *filling, *after, tokenizer.sep_token_id]))
            positions.append(list(range(1 + len(before), 1 + len(before) + len(filling))))
        attention_mask = pad_sequence(list(map(torch.ones_like, inputs)), True).to(device)
        logits = self.model(input_ids=pad_sequence(inputs, True).to(device), attention_mask=attention_mask).logits
        return logits[torch.arange(len(filled))[:, None], torch.tensor(positions)].float()


def load_fillers(source: str) -> list[Filler]:
    """The model, and a discriminator's generator if it has one. XLNet has neither kind of head."""
    config = loading.load_config(source)
    if config.model_type == "xlnet":
        return []
    sources = {"mlm": source}
    if "ElectraForPreTraining" in (config.architectures or ()) or source.endswith("discriminator"):
        generator = find_pair(source)[1]
        sources = {"discriminator": source} | ({"mlm": generator} if generator else {})
    classes = {"mlm": "AutoModelForMaskedLM", "discriminator": "AutoModelForPreTraining"}
    tokenizer = loading.load_tokenizer(source, config)
    return [
        Filler(role, loading.load_whole(name, classes[role]).to(default_device()), tokenizer)
        for role, name in sources.items()
    ]


_GAPS = 400
_CHOICES = 10
_CONTEXT = 14


class Cloze(Probe):
    """Fill in one masked character of unseen text.

    A discriminator cannot generate one, so every model also chooses among ten, drawn by their frequency.
    """

    def task_configs(self, task_configs: Sequence[TaskConfig]) -> list[TaskConfig]:
        return list(task_configs)

    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]:
        texts = [
            config.task.kind.group(example) for config in task_configs for example in config.task.splits[config.split]
        ]
        gaps, answers = make_gaps(texts, Random(subject.seed))
        metrics = {}
        for filler in load_fillers(subject.model_ref.source) if gaps else ():
            metrics[f"cloze, of ten ({filler.role})"] = filler.accuracy(gaps, answers)
            if filler.role == "mlm":
                metrics["cloze, open (mlm)"] = _open_accuracy(filler, gaps, answers)
        return metrics


def make_gaps(texts: Sequence[str], random: Random) -> tuple[list[Gap], list[int]]:
    positions = [(text, index) for text in texts for index, character in enumerate(text) if is_han(character)]
    gaps, answers = [], []
    if len({text[index] for text, index in positions}) >= _CHOICES:
        for text, index in random.sample(positions, min(_GAPS, len(positions))):
            choices = {text[index]}
            while len(choices) < _CHOICES:
                other, at = random.choice(positions)
                choices.add(other[at])
            candidates = random.sample(sorted(choices), _CHOICES)
            gaps.append(Gap(text[:index][-_CONTEXT:], text[index + 1 :][:_CONTEXT], candidates))
            answers.append(candidates.index(text[index]))
    return gaps, answers


@torch.no_grad()
def _open_accuracy(filler: Filler, gaps: Sequence[Gap], answers: Sequence[int]) -> float:
    best = torch.cat([filler.log_probs(batch)[:, 0].argmax(1) for batch in filler.batches(gaps)])
    named = zip(filler.tokenizer.convert_ids_to_tokens(best.tolist()), gaps, answers, strict=True)
    return 100 * sum(token == gap.candidates[answer] for token, gap, answer in named) / len(gaps)


_SHOTS = 16
"""Examples of each label."""
_MAX_SCORED = 400
_STEPS, _BATCH_SIZE = 60, 8
_MAX_CHARACTERS = 48
# 2e-5 for a base model. The rule is fixed, since a few-shot setting has no examples to tune on.
_LR_TIMES_HIDDEN = 2e-5 * 768


class Prompting(Probe):
    """Classify by filling a prompt's gap with a label's word, with no new head: zero-shot, and after a few examples."""

    def task_configs(self, task_configs: Sequence[TaskConfig]) -> list[TaskConfig]:
        return [config for config in task_configs if config.task.spec.prompt]

    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]:
        metrics, by_kind = {}, defaultdict(list)
        for filler in load_fillers(subject.model_ref.source):
            for config in task_configs:
                prompt, splits, random = config.task.spec.prompt, config.task.splits, Random(subject.seed)
                assert prompt
                scored = _as_gaps(
                    prompt, random.sample(splits[config.split], min(_MAX_SCORED, len(splits[config.split])))
                )
                tuned = _few_shot_tuned(filler, *_as_gaps(prompt, _few_of_each(splits["train"], random)), random)
                for shots, each in (("zero-shot", filler), (f"{_SHOTS}-shot", tuned)):
                    score = metrics[f"{config.task.name} {shots} ({filler.role})"] = each.accuracy(*scored)
                    by_kind[f"prompt, {shots} ({filler.role})"].append(score)
        return {name: fmean(scores) for name, scores in by_kind.items()} | metrics


def _few_of_each(examples: Sequence[Any], random: Random) -> list[Any]:
    by_label = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_label[example.label].append(example)
    return [example for found in by_label.values() for example in found[:_SHOTS]]


def _as_gaps(prompt: Prompt, examples: Sequence[Any]) -> tuple[list[Gap], list[int]]:
    before, _, after = prompt.pattern.partition("{word}")
    labels, words = list(prompt.words), list(prompt.words.values())
    texts = [example.text[:_MAX_CHARACTERS] for example in examples]
    gaps = [Gap(before.replace("{text}", text), after.replace("{text}", text), words) for text in texts]
    return gaps, [labels.index(example.label) for example in examples]


def _few_shot_tuned(filler: Filler, gaps: Sequence[Gap], answers: Sequence[int], random: Random) -> Filler:
    torch.manual_seed(random.getrandbits(32))
    filler = replace(filler, model=deepcopy(filler.model).train())
    optimizer = torch.optim.AdamW(
        filler.model.parameters(), _LR_TIMES_HIDDEN / filler.model.config.hidden_size, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _STEPS)
    order: list[int] = []
    for _ in range(_STEPS):
        if len(order) < _BATCH_SIZE:
            order += random.sample(range(len(gaps)), len(gaps))
        batch, order = order[:_BATCH_SIZE], order[_BATCH_SIZE:]
        scores = filler.scores([gaps[index] for index in batch])
        wanted = torch.tensor([answers[index] for index in batch], device=scores.device)
        torch.nn.functional.cross_entropy(scores, wanted).backward()
        torch.nn.utils.clip_grad_norm_(filler.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return filler
