description: ChID, which of ten idioms fills a blank in a passage. Each blank is one question.
description_zh: ChID：成语完形填空，从十个候选成语中选出空缺处的成语。每个空缺算一道题。
kind: choice
version: 1
adapt_to_data: false
files:
  train: chid/train.json
  dev: chid/dev.json
answer_files:
  train: chid/train_answer.json
  dev: chid/dev_answer.json
report: dev  # the test labels are withheld
settings:
  # CLUE's baseline has sequences of 64. Here the text beside the blank is repeated as the question.
  all: {max_length: 96, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, batch_size: 16, bias_correction: false}
source: https://github.com/CLUEbenchmark/CLUE (chid_public.zip)
licence: none stated
credit: Zheng, Huang and Sun 2019, through CLUE (Xu et al. 2020)
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: chid
  splits: {train: train, dev: validation}
