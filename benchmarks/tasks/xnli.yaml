description: XNLI in Chinese, natural language inference. Train is machine-translated; people translated dev and test.
description_zh: XNLI 中文部分：自然语言推理。训练集由英文机器翻译而来，开发集和测试集为人工翻译。
kind: classification
version: 2
adapt_to_data: false
files:
  train: xnli_zh/train.tsv
  dev: xnli_zh/dev.tsv
  test: xnli_zh/test.tsv
rows: {dev: 2490, test: 5010}
columns: {text: 1, pair: 2, label: 3}  # ERNIE's copy and XNLI's own training file name them differently
labels: [entailment, neutral, contradiction]
rename_labels: {contradictory: contradiction}
segmented: [train]  # XNLI's training file has spaces between words and ASCII punctuation; dev and test have neither
settings:
  all: {max_length: 128, epochs: 2}
  bert-base: {learning_rate: 3.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
alternatives: [xnli_transfer]
source: https://github.com/facebookresearch/XNLI (the Chinese rows, as premise, hypothesis and label)
licence: CC BY-NC 4.0
credit: Conneau et al. 2018
# A third party's copy of the Chinese rows.
downloads:
  xnli_zh/dev.tsv:
    url: https://raw.githubusercontent.com/zhang45258/ERNIE01/d1c8674913edb8783fab8b515d645d949e0fdf23/data/xnli/dev.tsv
    sha256: de410cda40ac49f98228d7bf8d46cc8d628c6e1ba40d812a618511b5074cbbfc
  xnli_zh/test.tsv:
    url: https://raw.githubusercontent.com/zhang45258/ERNIE01/d1c8674913edb8783fab8b515d645d949e0fdf23/data/xnli/test.tsv
    sha256: 7e790296c1e5a989b4e98ab60e354293e322ab6b0b2cc3ccb9dd9c7286030e04
hub:
  repository: facebook/xnli
  revision: b8dd5d7af51114dbda02c0e3f6133f332186418e
  config: zh
  splits: {train: train, dev: validation, test: test}
  columns: {text: premise, pair: hypothesis, label: label}
  classes: {label: [entailment, neutral, contradiction]}
