description: TNEWS, 15 topics of Toutiao headlines. 1,099 of the 10,000 dev headlines are also in train.
description_zh: TNEWS：今日头条新闻标题分类，共 15 类。开发集的 10,000 条标题中，有 1,099 条也出现在训练集里。
kind: classification
version: 1
adapt_to_data: false
files:
  train: tnews/train.json
  dev: tnews/dev.json
rows: {train: 53360, dev: 10000}
columns: {text: sentence, label: label}  # the headline without its keywords, as in CLUE's baselines
labels: [100, 101, 102, 103, 104, 106, 107, 108, 109, 110, 112, 113, 114, 115, 116]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, batch_size: 16, bias_correction: false}  # CLUE's
prompt:
  pattern: "{word}新闻：{text}"
  words: {100: 故事, 101: 文化, 102: 娱乐, 103: 体育, 104: 财经, 106: 房产, 107: 汽车, 108: 教育, 109: 科技, 110: 军事,
          112: 旅游, 113: 国际, 114: 股票, 115: 农业, 116: 游戏}
source: https://github.com/CLUEbenchmark/CLUE
licence: none stated
credit: CLUE (Xu et al. 2020)
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: tnews
  splits: {train: train, dev: validation}
  classes: {label: [100, 101, 102, 103, 104, 106, 107, 108, 109, 110, 112, 113, 114, 115, 116]}
