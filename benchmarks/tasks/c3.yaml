description: C3, multiple-choice questions on dialogues and mixed texts from examinations for learners of Chinese.
description_zh: C3：选择题式阅读理解，题目取自面向汉语学习者的考试，材料包括对话和各类文章。
kind: choice
version: 1
adapt_to_data: false
files:
  train: [c3/c3-d-train.json, c3/c3-m-train.json]
  dev: [c3/c3-d-dev.json, c3/c3-m-dev.json]
  test: [c3/c3-d-test.json, c3/c3-m-test.json]
rows: {train: 11869, dev: 3816, test: 3892}
settings:
  all: {max_length: 512, epochs: 8}
  bert-base: {learning_rate: 2.0e-5, batch_size: 24}  # CLUE's
source: https://github.com/nlpdata/c3 (data)
licence: non-commercial research only
credit: Sun, Yu, Yu and Cardie 2020
downloads:
  c3/c3-d-train.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-d-train.json
    sha256: baf81f327dee84c6f451c9a4dd662e6193c67473b8791ffb72cce75cdb528f20
  c3/c3-m-train.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-m-train.json
    sha256: 4c84a534f1eec2c72e5f60f0c044cc39e2e42a88df01134e677e03217472d6af
  c3/c3-d-dev.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-d-dev.json
    sha256: 8c7054930a40aeb288ad7c51c42fa93d54aef678ccab29c75d46a7432f4f6278
  c3/c3-m-dev.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-m-dev.json
    sha256: 357d0d8d2a29bc845cbe50e048c263629f5e527b70f24c3e0838c387c8d3cb54
  c3/c3-d-test.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-d-test.json
    sha256: e9920491b31f9d00ecf31e51727b495dd6b0d05f4a96f273a343e81b6775a8f0
  c3/c3-m-test.json:
    url: https://raw.githubusercontent.com/nlpdata/c3/dd2d89324e961786a1a9eec73ae13f1c6b800384/data/c3-m-test.json
    sha256: 7d8074be56cf574536a3284bc2d6b04d137694d5e5f5b1368143c0cf3e336822
