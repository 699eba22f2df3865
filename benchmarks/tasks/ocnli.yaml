description: OCNLI, natural language inference, trained on its official subset of 10,000 pairs. The same as ocnli_10k.
description_zh: OCNLI：中文原创的自然语言推理任务，使用官方的 10,000 对子集训练，与 ocnli_10k 相同。
kind: classification
version: 1
adapt_to_data: false
splits_from: {train: ocnli_10k, dev: ocnli_10k}
labels: [entailment, neutral, contradiction]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # the OCNLI baselines'
source: https://github.com/CLUEbenchmark/OCNLI (data/ocnli)
licence: CC BY-NC 2.0
credit: Hu et al. 2020
