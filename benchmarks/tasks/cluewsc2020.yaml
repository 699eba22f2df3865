description: CLUEWSC 2020, whether a pronoun in a passage of fiction stands for a given noun. In 63.5% of dev it does not.
description_zh: CLUEWSC 2020：判断小说片段中的代词是否指代给定的名词。开发集中 63.5% 的答案为“否”。
kind: classification
version: 1
adapt_to_data: false
files:
  train: cluewsc2020/train.json
  dev: cluewsc2020/dev.json
rows: {train: 1244, dev: 304}
columns: {text: text, label: label}
marks:  # as in CLUE's baselines
  - {start: target.span1_index, mention: target.span1_text, before: _, after: _}
  - {start: target.span2_index, mention: target.span2_text, before: "[", after: "]"}
labels: ["true", "false"]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 50}
  bert-base: {learning_rate: 2.0e-5, batch_size: 8, bias_correction: false}  # CLUE's
source: https://github.com/CLUEbenchmark/CLUEWSC2020
licence: none stated
credit: CLUE (Xu et al. 2020)
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: cluewsc2020
  splits: {train: train, dev: validation}
  classes: {label: ["true", "false"]}
