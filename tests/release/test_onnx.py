import shutil

import onnxruntime
import pytest
import torch
import transformers

from chinese_electra import UserError, export, predict
from chinese_electra.common import machine
from chinese_electra.release import onnx_files


@pytest.mark.slow
def test_a_pretrained_model_runs_in_the_stock_runtime_at_any_batch_and_length(toy_pair, tmp_path):
    folder = shutil.copytree(toy_pair / "discriminator", tmp_path / "discriminator")
    onnx_files.write_onnx(folder, ["onnx"])
    path, model = folder / "onnx" / "model.onnx", transformers.AutoModelForPreTraining.from_pretrained(folder)
    session, tokenizer = onnxruntime.InferenceSession(path), transformers.AutoTokenizer.from_pretrained(folder)
    for texts in (["中"], ["中国人民", "新的一年" * 100, "好"]):
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        logits, states = session.run(None, {name: values.numpy() for name, values in inputs.items()})
        with torch.no_grad():
            expected = model(**inputs, output_hidden_states=True)
        torch.testing.assert_close(torch.from_numpy(logits), expected.logits, atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(torch.from_numpy(states), expected.hidden_states[-1], atol=1e-4, rtol=1e-3)
    assert b"site-packages" not in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classification", "ner", "mrc", "choice"])
def test_predict_gives_the_same_on_onnx_and_nearly_so_on_int8(fine_tuned, kind, tmp_path):
    tuned, data = fine_tuned(kind)
    folder = export(tuned, out=tmp_path / "out", int8=True)["model"]

    def answers(model, **options):
        return [{key: row[key] for key in row.keys() - {"score"}} for row in predict(model, data, **options)]

    expected = answers(tuned, precision="fp32")
    export(tmp_path / "out", out=tmp_path / "copy")
    assert answers(tmp_path / "copy", runtime="onnx") == expected
    assert sum(map(dict.__eq__, answers(folder, runtime="onnx-int8"), expected)) >= 0.9 * len(expected)
    assert "onnx/model_int8.onnx" in (folder / "README.md").read_text(encoding="utf-8").replace("\\", "")


@pytest.mark.slow
def test_a_file_whose_outputs_are_wrong_is_not_kept(fine_tuned, tmp_path, monkeypatch):
    convert = onnx_files._convert

    def convert_another_model(graph, example, path):
        convert(graph, example, path)
        graph.model.classifier.out_proj.bias.data += 1

    monkeypatch.setattr(onnx_files, "_convert", convert_another_model)
    with pytest.raises(UserError, match="logits differ"):
        export(fine_tuned("classification")[0], out=tmp_path / "out", onnx=True)
    assert not (tmp_path / "out").exists()


def test_what_is_missing_is_named(fine_tuned, tmp_path, monkeypatch):
    tuned, data = fine_tuned("classification")
    with pytest.raises(UserError, match=r"model_int8.onnx is missing.*--int8"):
        predict(tuned, data, runtime="onnx-int8")
    monkeypatch.setattr(machine, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"chinese-electra\[onnx\]"):
        export(tuned, out=tmp_path / "out", onnx=True)
