description: BQ Corpus, whether two questions to a bank's customer service ask the same thing.
description_zh: BQ Corpus：判断银行客服场景中的两个问句意图是否相同。
kind: classification
version: 1
adapt_to_data: false
files:
  train: bq/train.tsv
  dev: bq/dev.tsv
  test: bq/test.tsv
rows: {train: 100000, dev: 10000, test: 10000}
columns: {text: 1, pair: 2, label: 3}  # copies come with and without a header
labels: ["0", "1"]
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 3.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
source: http://icrc.hitsz.edu.cn/info/1037/1162.htm
licence: its makers' terms, which restrict passing it on
credit: Chen et al. 2018 (HIT Shenzhen)
hub:
  repository: C-MTEB/BQ  # a third party's copy
  revision: e3dda5e115e487b39ec7e618c0c6a29137052a55
  splits: {train: train, dev: validation, test: test}
  columns: {text: sentence1, pair: sentence2, label: score}
