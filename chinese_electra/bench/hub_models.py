"""What is known of other people's models, whose configs do not record how they were pretrained."""

from pathlib import Path

# Models whose published schedule is one of our `paper` presets, with its objective. Google gives none for the Chinese
# BERT, so it is taken to be the English one's. The "180g" ELECTRAs and the continued BERTs have no complete schedule.
SCHEDULES = {
    **dict.fromkeys(("google-bert/bert-base-chinese", "bert-base-chinese"), ("base", "mlm")),
    **{f"hfl/chinese-electra-{size}-discriminator": (size, "rtd") for size in ("small", "small-ex", "base", "large")},
}
# Where distillation had several stages, the first teacher.
TEACHERS = {
    **dict.fromkeys(("hfl/minirbt-h256", "hfl/minirbt-h288", "hfl/rbt4-h312"), "hfl/chinese-roberta-wwm-ext"),
    **dict.fromkeys(
        ("microsoft/Multilingual-MiniLM-L12-H384", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
        "FacebookAI/xlm-roberta-base",
    ),
}


def hub_name(source: str) -> str:
    """While the hub is out of reach, a model comes as its cached folder: `models--OWNER--NAME/snapshots/COMMIT`."""
    snapshots = Path(source).parent
    if snapshots.name != "snapshots":
        return source
    return snapshots.parent.name.removeprefix("models--").replace("--", "/")
