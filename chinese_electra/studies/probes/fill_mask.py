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

# --- Score candidate words for a gap: by how likely a masked model finds them, or how original a discriminator does.

_ROWS_AT_ONCE = 32


class Gap(NamedTuple):
    before: str
    after: str
    candidates: Sequence[str]
    """All of one length, a token to a character."""


@dataclass
class Filler:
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
            return self.chances(gaps).gather(2, candidates.mT).sum(1)
        rows = [(gap, word) for gap, words in zip(gaps, candidates.tolist(), strict=True) for word in words]
        return -self._outputs(rows).mean(1).view(len(gaps), -1)

    def chances(self, gaps: Sequence[Gap]) -> Tensor:
        """A masked model's log-probabilities, [gaps, the gap's length, vocabulary]."""
        masks = [self.tokenizer.mask_token_id] * len(gaps[0].candidates[0])
        return self._outputs([(gap, masks) for gap in gaps]).log_softmax(2)

    @torch.no_grad()
    def accuracy(self, gaps: Sequence[Gap], answers: Sequence[int]) -> float:
        self.model.eval()
        chosen = torch.cat([self.scores(batch).argmax(1).cpu() for batch in self.batches(gaps)])
        return 100 * (chosen == torch.tensor(answers)).float().mean().item()

    def batches(self, gaps: Sequence[Gap]) -> list[Sequence[Gap]]:
        size = max(1, _ROWS_AT_ONCE // (1 if self.role == "mlm" else len(gaps[0].candidates)))
        return [gaps[start : start + size] for start in range(0, len(gaps), size)]

    def _ids(self, word: str) -> list[int]:
        return self.tokenizer.convert_tokens_to_ids(list(word))

    def _outputs(self, rows: Sequence[tuple[Gap, list[int]]]) -> Tensor:
        tokenizer, device = self.tokenizer, self.model.device
        inputs, places = [], []
        for gap, filling in rows:
            before, after = tokenizer([gap.before, gap.after], add_special_tokens=False)["input_ids"]
            inputs.append(torch.tensor([tokenizer.cls_token_id, *before, *filling, *after, tokenizer.sep_token_id]))
            places.append(list(range(1 + len(before), 1 + len(before) + len(filling))))
        visible = pad_sequence(list(map(torch.ones_like, inputs)), True).to(device)
        logits = self.model(input_ids=pad_sequence(inputs, True).to(device), attention_mask=visible).logits
        return logits[torch.arange(len(rows))[:, None], torch.tensor(places)].float()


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


# --- Fill in one hidden character of text that the model has not seen.

_GAPS = 400
_CHOICES = 10
_CONTEXT = 14


class Cloze(Probe):
    """A discriminator cannot name a character, so every model also chooses among ten, drawn by their frequency."""

    def task_configs(self, task_configs: Sequence[TaskConfig]) -> list[TaskConfig]:
        return list(task_configs)

    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]:
        texts = [
            task_config.task.kind.group(example)
            for task_config in task_configs
            for example in task_config.task.splits[task_config.split]
        ]
        gaps, answers = make_gaps(texts, Random(subject.seed))
        figures = {}
        for filler in load_fillers(subject.model_ref.source) if gaps else ():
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


# --- Classify by filling a prompt's gap with a label's word, with no new head: untrained, and after a few examples.

_SHOTS = 16
"""Examples of each label."""
_SCORED = 400
_STEPS, _BATCH = 60, 8
_CHARACTERS = 48
# 2e-5 for a base model. The rule is fixed, since a few-shot setting has no examples to tune on.
_RATE_TIMES_WIDTH = 2e-5 * 768


class Prompting(Probe):
    def task_configs(self, task_configs: Sequence[TaskConfig]) -> list[TaskConfig]:
        return [task_config for task_config in task_configs if task_config.task.spec.prompt]

    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]:
        figures, by_kind = {}, defaultdict(list)
        for filler in load_fillers(subject.model_ref.source):
            for task_config in task_configs:
                prompt, splits, random = task_config.task.spec.prompt, task_config.task.splits, Random(subject.seed)
                assert prompt
                scored = _as_gaps(
                    prompt, random.sample(splits[task_config.split], min(_SCORED, len(splits[task_config.split])))
                )
                taught = _taught(filler, *_as_gaps(prompt, _few_of_each(splits["train"], random)), random)
                for shots, each in (("zero-shot", filler), (f"{_SHOTS}-shot", taught)):
                    score = figures[f"{task_config.task.name} {shots} ({filler.role})"] = each.accuracy(*scored)
                    by_kind[f"prompt, {shots} ({filler.role})"].append(score)
        return {name: fmean(scores) for name, scores in by_kind.items()} | figures


def _few_of_each(examples: Sequence[Any], random: Random) -> list[Any]:
    by_label = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_label[example.label].append(example)
    return [example for found in by_label.values() for example in found[:_SHOTS]]


def _as_gaps(prompt: Prompt, examples: Sequence[Any]) -> tuple[list[Gap], list[int]]:
    before, _, after = prompt.pattern.partition("{word}")
    labels, words = list(prompt.words), list(prompt.words.values())
    texts = [example.text[:_CHARACTERS] for example in examples]
    gaps = [Gap(before.replace("{text}", text), after.replace("{text}", text), words) for text in texts]
    return gaps, [labels.index(example.label) for example in examples]


def _taught(filler: Filler, gaps: Sequence[Gap], answers: Sequence[int], random: Random) -> Filler:
    torch.manual_seed(random.getrandbits(32))
    filler = replace(filler, model=deepcopy(filler.model).train())
    optimizer = torch.optim.AdamW(
        filler.model.parameters(), _RATE_TIMES_WIDTH / filler.model.config.hidden_size, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _STEPS)
    order: list[int] = []
    for _ in range(_STEPS):
        order += random.sample(range(len(gaps)), len(gaps)) if len(order) < _BATCH else []
        batch, order = order[:_BATCH], order[_BATCH:]
        scores = filler.scores([gaps[index] for index in batch])
        wanted = torch.tensor([answers[index] for index in batch], device=scores.device)
        torch.nn.functional.cross_entropy(scores, wanted).backward()
        torch.nn.utils.clip_grad_norm_(filler.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return filler
