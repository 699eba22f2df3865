"""Toy models of several families, and tasks that they can learn in a second."""

import json
import random
import string

import torch
import transformers

from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

FILLER = "的一是在不了有和这中大为上个我以要他时来用们"
NAMES = {"人名": ["张三", "李四", "王五"], "地名": ["北京", "南昌市"]}
CHARACTERS = dict.fromkeys(FILLER + "张三李四王五北京南昌市好差谁？，。[]" + string.ascii_lowercase + string.digits)
TOKENS = (*SPECIAL_TOKENS, *CHARACTERS, *(f"##{each}" for each in string.ascii_lowercase + string.digits))
LEARN = {"epochs": 6, "learning_rate": 3e-3, "precision": "fp32", "settings": {"head_learning_rate": 5e-3}}


def save_model(folder, family="electra", *, seed=0, lower_case=True, **changes):
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    shape |= {"max_position_embeddings": 64, "embedding_size": 32}
    if family == "xlnet":
        shape = {"d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 32, "d_head": 16}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(TOKENS), pad_token_id=0, **shape | changes)
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    Vocabulary(TOKENS, lower_case).save(folder)
    return folder


def filler(generator, shortest, longest):
    return "".join(generator.choices(FILLER, k=generator.randint(shortest, longest)))


def reviews(count, seed=0):
    generator = random.Random(seed)
    marks = [("好", "满意"), ("差", "不满")] * (count // 2)
    return [{"text": filler(generator, 2, 6) + mark + filler(generator, 0, 4), "label": label} for mark, label in marks]


def sentences(count, seed=0, mentions=2):
    generator, rows = random.Random(seed), []
    for _ in range(count):
        text, entities = "", []
        for kind in generator.choices(list(NAMES), k=mentions):
            text += filler(generator, 1, 4) + generator.choice(["", " "])
            name = generator.choice(NAMES[kind])
            entities.append([len(text), len(text) + len(name), kind])
            text += name
        rows.append({"text": text, "entities": entities})
    return rows


def questions(count, seed=0):
    generator, rows = random.Random(seed), []
    for index in range(count):
        name, before = generator.choice(NAMES["人名"]), filler(generator, 0, 30) + " "
        answers = [{"text": name, "answer_start": len(before)}]
        passage = before + name + filler(generator, 5, 20)
        rows.append({"id": f"q{index}", "question": "谁？", "context": passage, "answers": answers})
    return rows


def choices(count, seed=0):
    generator, rows = random.Random(seed), []
    for _ in range(count):
        options = ["好", *(filler(generator, 1, 3) for _ in range(generator.randint(1, 3)))]
        generator.shuffle(options)
        rows.append({"context": filler(generator, 4, 9), "question": "谁？", "choices": options, "answer": "好"})
    return rows


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


TOPICS = {"好": "满意", "张": "人物", "京": "地点"}


def topics(count, seed=0):
    """Each of three characters, which may all be absent, gives a label."""
    generator, rows = random.Random(seed), []
    for _ in range(count):
        marks = [mark for mark in TOPICS if generator.random() < 0.4]
        text = filler(generator, 3, 5) + "".join(marks) + filler(generator, 0, 2)
        rows.append({"text": text, "labels": [TOPICS[mark] for mark in marks]})
    return rows


def ratings(count, seed=0):
    """Scores that are large, and close together beside their size."""
    generator, worth = random.Random(seed), {"差": 2000.5, "王": 2003.25, "北": 2005.5, "好": 2008.75}
    marks = generator.choices(list(worth), k=count)
    return [{"text": filler(generator, 3, 5) + mark, "score": worth[mark]} for mark in marks]


def nested_sentences(count, seed=0):
    """Each has a place on its own, and an organisation that begins with one."""
    generator, rows = random.Random(seed), []
    for _ in range(count):
        text, entities = "", []
        for suffix in generator.sample(["", "王五"], 2):
            text += filler(generator, 1, 4)
            place = generator.choice(NAMES["地名"])
            entities.append([len(text), len(text) + len(place), "地名"])
            if suffix:
                entities.append([len(text), len(text) + len(place + suffix), "机构"])
            text += place + suffix
        rows.append({"text": text + filler(generator, 1, 2), "entities": entities})
    return rows
