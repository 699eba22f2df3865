import json
import random

import pytest

from chinese_electra.corpus.stages import chunking

_WORDS = (  # noqa: SIM905
    "我们 今天 学校 老师 学生 图书馆 研究 问题 发现 方法 城市 交通 改善 需要 时间 朋友 一起 参观 博物馆 历史 文化 "
    "技术 发展 经济 市场 农民 水稻 丰收 医生 检查 身体 健康 天气 变化 河流 山区 孩子 喜欢 音乐 电影 电脑 "
    "网络 Python 2024"
).split()


def _documents(count, seed=0):
    generator = random.Random(seed)
    return [
        "".join("".join(generator.choices(_WORDS, k=8)) + "。" for _ in range(generator.randint(2, 6)))
        for _ in range(count)
    ]


@pytest.fixture(scope="session")
def make_documents():
    """Distinct documents of common words, which cleaning leaves alone."""
    return _documents


@pytest.fixture(scope="session")
def write_jsonl():
    def write(path, texts, key="text"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps({key: text}, ensure_ascii=False) + "\n" for text in texts), "utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def stored_files():
    """Every byte that pretraining reads from a corpus, by file."""
    return lambda folder: {
        path.name: path.read_bytes() for path in [*folder.glob("shards/*"), *folder.glob("tokenizer/*")]
    }


@pytest.fixture
def small_pieces(monkeypatch):
    """Many jobs from little text."""
    monkeypatch.setattr(chunking, "PIECE_BYTES", 16_000)
