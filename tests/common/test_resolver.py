from pathlib import Path

import pytest

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import ModelRepository
from chinese_electra.common.resolver import find_model, find_pair, locate_model, resolve_name


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_model(folder):
    Path(folder).mkdir(parents=True)
    Path(folder, "config.json").write_text("{}")


@pytest.mark.parametrize("name", ["bert-base-chinese", "hfl/chinese-electra-180g-small-discriminator", "LTP/legacy"])
def test_a_hub_name_is_a_repository_unless_a_folder_has_it(name):
    assert resolve_name(name) == ModelRepository(name)
    make_model(name)
    assert resolve_name(name) == Path(name)


@pytest.mark.parametrize("name", ["./model", "/no/model", "runs/a/b", "runs/", "vocab.txt", "我的模型", Path("a/b")])
def test_a_mistyped_path_is_never_taken_for_a_hub_name(name):
    assert resolve_name(name) == Path(name)
    with pytest.raises(UserError, match="no such folder"):
        find_model(find_pair(name)[0] if isinstance(name, str) else name)


def test_a_generator_is_found_beside_its_discriminator():
    make_model("export/discriminator")
    assert find_pair("export") == ("export/discriminator", None)
    make_model("export/generator")
    assert find_pair("export") == find_pair("export/discriminator/") == ("export/discriminator", "export/generator")
    assert find_pair("hfl/small-discriminator")[1] == "hfl/small-generator"
    assert find_pair("discriminator/small")[1] == "discriminator/small-generator"


def test_a_fingerprint_follows_the_weights_and_not_the_card():
    make_model("export/model")
    source, fingerprint = locate_model("export")
    Path(source, "README.md").write_text("A card.")
    assert locate_model("export/model") == (source, fingerprint)
    Path(source, "model.safetensors").write_bytes(b"weights")
    assert locate_model("export")[1] != fingerprint
