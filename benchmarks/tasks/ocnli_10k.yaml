description: OCNLI, natural language inference, trained on its official subset of 10,000 pairs.
description_zh: OCNLI：中文原创的自然语言推理任务，使用官方的 10,000 对子集训练。
kind: classification
version: 1
adapt_to_data: false
files:
  train: ocnli/train.10k.json
  dev: ocnli/dev.json
rows: {train: 9985, dev: 2950}  # without the pairs labelled "-"
columns: {text: sentence1, pair: sentence2, label: label}
labels: [entailment, neutral, contradiction]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # the OCNLI baselines'
source: https://github.com/CLUEbenchmark/OCNLI (data/ocnli)
licence: CC BY-NC 2.0
credit: Hu et al. 2020
downloads:
  ocnli/train.10k.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/train.10k.json
    sha256: b8a0b7b72f62eb8d47a4d21ba34c4948bf2bdf5fde649a964ef3779504c7ab81
  ocnli/dev.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/dev.json
    sha256: 001ded235d73a18dac68a45a38cd5f9b3f9311fa4246df623e199422c073ddc5
