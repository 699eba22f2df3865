"""What fine-tuning decides for a GPU, with a stand-in for the card."""

from types import SimpleNamespace

import pytest
import torch
from transformers import BertConfig, XLNetConfig

from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.model.devices import without_cudnn_attention
from chinese_electra.tasks.kinds.classification import Classification
from chinese_electra.tasks.settings import FinetuneSettings

SMALL = BertConfig(hidden_size=256, num_attention_heads=4, attn_implementation="sdpa")
BASE = BertConfig(attn_implementation="sdpa")


@pytest.mark.parametrize(
    ("config", "gigabytes", "changes", "tokens"),
    [
        (SMALL, 80, {}, 32768),
        (BASE, 80, {}, 16384),
        (BASE, 16, {}, 4096),
        (XLNetConfig(d_model=768, n_head=12, n_layer=12), 80, {}, 4096),
        (SMALL, 80, {"micro_batch_tokens": 1024}, 1024),
        (SMALL, 80, {"gpu_micro_batch_tokens": 4096}, 4096),
    ],
)
def test_a_pass_grows_with_the_card_unless_the_user_has_set_it(config, gigabytes, changes, tokens, monkeypatch):
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes << 30))
    settings = FinetuneSettings(precision="bf16", **changes)
    sizes = [
        ModelRunner(
            SimpleNamespace(config=config), None, Classification(), [], settings, torch.device(name)
        ).pass_tokens
        for name in ("cuda", "cpu")
    ]
    assert sizes == [tokens, settings.micro_batch_tokens]


def test_only_cudnns_attention_is_turned_off_and_only_for_a_while():
    flags = torch.backends.cuda
    with without_cudnn_attention(torch.device("cuda")):
        assert not flags.cudnn_sdp_enabled()
        assert flags.flash_sdp_enabled() and flags.mem_efficient_sdp_enabled() and flags.math_sdp_enabled()
    assert flags.cudnn_sdp_enabled()
