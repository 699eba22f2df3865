description: CMNLI, natural language inference. It is MultiNLI and XNLI, translated into Chinese.
description_zh: CMNLI：自然语言推理，由 MultiNLI 和 XNLI 翻译成中文而来。
kind: classification
version: 1
adapt_to_data: false
files:
  train: cmnli/train.json
  dev: cmnli/dev.json
columns: {text: sentence1, pair: sentence2, label: label}
labels: [entailment, neutral, contradiction]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 2}
  bert-base: {learning_rate: 3.0e-5, batch_size: 64, bias_correction: false}  # CLUE's
alternatives: [ocnli_50k, ocnli_10k]
source: https://github.com/CLUEbenchmark/CLUE (cmnli_public.zip)
licence: none stated; MultiNLI and XNLI have their own
credit: CLUE (Xu et al. 2020), from Williams et al. 2018 and Conneau et al. 2018
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: cmnli
  splits: {train: train, dev: validation}
  classes: {label: [neutral, entailment, contradiction]}
