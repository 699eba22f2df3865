description: LCQMC, whether two everyday questions ask the same thing.
description_zh: LCQMC：判断两个日常问句的意图是否相同。
kind: classification
version: 1
adapt_to_data: false
files:
  train: lcqmc/train.tsv
  dev: lcqmc/dev.tsv
  test: lcqmc/test.tsv
rows: {train: 238766, dev: 8802, test: 12500}
columns: {text: 1, pair: 2, label: 3}  # copies come with and without a header
labels: ["0", "1"]
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
source: http://icrc.hitsz.edu.cn/info/1037/1146.htm
licence: its makers' terms, which restrict passing it on
credit: Liu et al. 2018 (HIT Shenzhen)
hub:
  repository: C-MTEB/LCQMC  # a third party's copy
  revision: 17f9b096f80380fce5ed12a9be8be7784b337daf
  splits: {train: train, dev: validation, test: test}
  columns: {text: sentence1, pair: sentence2, label: score}
