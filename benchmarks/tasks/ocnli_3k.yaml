description: OCNLI, natural language inference, trained on its official subset of 3,000 pairs.
description_zh: OCNLI：中文原创的自然语言推理任务，使用官方的 3,000 对子集训练。
kind: classification
version: 1
adapt_to_data: false
files:
  train: ocnli/train.3k.json
  dev: ocnli/dev.json
rows: {train: 2994, dev: 2950}  # without the pairs labelled "-"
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
  ocnli/train.3k.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/train.3k.json
    sha256: b6911d293ad88b4c053c5f847b6643c79de72bdf42f9061c5f61f43f8a79dca6
  ocnli/dev.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/OCNLI/b53efdee17257a5c33993cf6fcf8ffff0497ea0e/data/ocnli/dev.json
    sha256: 001ded235d73a18dac68a45a38cd5f9b3f9311fa4246df623e199422c073ddc5
