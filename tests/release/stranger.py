"""What a user of stock Transformers does with an export. It runs under both major versions, and prints what it got."""

import json
import sys
from pathlib import Path

import torch
import transformers
from transformers import AutoModel, AutoModelForPreTraining, AutoTokenizer, BertTokenizer, ElectraTokenizer, pipeline

TEXT = "Hello，中国人民的１２月 Café"


@torch.no_grad()
def use(pair, others):
    folder = pair / "discriminator"
    tokenizers = [factory.from_pretrained(folder) for factory in (AutoTokenizer, ElectraTokenizer, BertTokenizer)]
    inputs = tokenizers[0](TEXT, "新年", return_tensors="pt")
    ids = [tokenizer(TEXT, "新年")["input_ids"] for tokenizer in tokenizers]
    if transformers.__version__.startswith("4."):
        assert tokenizers[1].encode_plus(TEXT, "新年")["input_ids"] == ids[0]
    model, report = AutoModelForPreTraining.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    values = model(**inputs).logits[0].tolist()
    values += [guess["score"] for guess in pipeline("fill-mask", str(pair / "generator"))("中[MASK]人民")]
    for other in others:
        inputs = AutoTokenizer.from_pretrained(other)(TEXT, return_tensors="pt")
        values += AutoModel.from_pretrained(other)(**inputs).last_hidden_state[0, 1].tolist()
    return {"version": transformers.__version__, "ids": ids, "values": values}


if __name__ == "__main__":
    found = use(Path(sys.argv[1]), sys.argv[2:])
    exec(sys.stdin.read(), {})
    print(json.dumps(found))
