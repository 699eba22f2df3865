description: OCNLI, natural language inference, trained on all of its 50,000 pairs.
description_zh: OCNLI：中文原创的自然语言推理任务，使用完整的约五万对训练数据。
kind: classification
version: 1
adapt_to_data: false
files:
  train: ocnli/train.50k.json
  dev: ocnli/dev.json
rows: {train: 50437, dev: 2950}  # without the pairs labelled "-"
columns: {text: sentence1, pair: sentence2, label: label}
labels: [entailment, neutral, contradiction]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # the OCNLI baselines'
alternatives: [ocnli_10k, ocnli_3k]
source: https://github.com/CLUEbenchmark/OCNLI (data/ocnli)
licence: CC BY-NC 2.0
credit: Hu et al. 2020
downloads:
  ocnli/train.50k.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/train.50k.json
    sha256: cb47a6c00105bfb49bbb791dd537b284d3138f9f1ad5cd1e187afc470ff004e0
  ocnli/dev.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/dev.json
    sha256: 001ded235d73a18dac68a45a38cd5f9b3f9311fa4246df623e199422c073ddc5
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: ocnli
  splits: {train: train, dev: validation}
  classes: {label: [neutral, entailment, contradiction]}
