description: AFQMC, whether two questions to Ant Financial's customer service mean the same. 69% of dev pairs do not.
description_zh: AFQMC：判断蚂蚁金服客服场景中的两个问句是否同义。开发集中 69% 的句对不同义。
kind: classification
version: 1
adapt_to_data: false
files:
  train: afqmc/train.json
  dev: afqmc/dev.json
rows: {train: 34334, dev: 4316}
columns: {text: sentence1, pair: sentence2, label: label}
labels: ["0", "1"]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, batch_size: 16, bias_correction: false}  # CLUE's
source: https://github.com/CLUEbenchmark/CLUE
licence: none stated
credit: Ant Financial, through CLUE (Xu et al. 2020)
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: afqmc
  splits: {train: train, dev: validation}
