description: CSL, whether all of the keywords given with a paper's abstract are its own.
description_zh: CSL：根据论文摘要，判断所给的关键词是否全部为论文的真实关键词。
kind: classification
version: 1
adapt_to_data: false
files:
  train: csl/train.json
  dev: csl/dev.json
rows: {train: 20000, dev: 3000}
columns: {text: keyword, pair: abst, label: label}
join: {keyword: " "}
labels: ["0", "1"]
report: dev  # the test labels are withheld
settings:
  all: {max_length: 256, epochs: 5}
  bert-base: {learning_rate: 1.0e-5, batch_size: 4, bias_correction: false}  # CLUE's
alternatives: [csl_few]
source: https://github.com/CLUEbenchmark/CLUE
licence: none stated
credit: CLUE (Xu et al. 2020)
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: csl
  splits: {train: train, dev: validation}
