description: CLUENER 2020, ten fine-grained types of entity in Sina news.
description_zh: CLUENER 2020：识别新浪新闻中的十类细粒度实体。
kind: ner
version: 1
adapt_to_data: false
files:
  train: cluener/train.json
  dev: cluener/dev.json
rows: {train: 10748, dev: 1343}
labels: [address, book, company, game, government, movie, name, organization, position, scene]
report: dev  # the test labels are withheld
metric: mention_macro_f1
settings:
  all: {epochs: 4}
source: https://github.com/CLUEbenchmark/CLUENER2020
licence: none stated
credit: CLUE (Xu et al. 2020)
# A third party's copy, which calls the dev file test.json.
downloads:
  cluener/train.json:
    url: https://raw.githubusercontent.com/hemingkx/CLUENER2020/4bfd0b5/BERT-CRF/data/clue/train.json
    sha256: b7e9f0802e86943c8af76f8375ae5ed00f15703484092e81579f241db4d0664a
  cluener/dev.json:
    url: https://raw.githubusercontent.com/hemingkx/CLUENER2020/4bfd0b5/BERT-CRF/data/clue/test.json
    sha256: 90036b59832e007c45d11eafe5ed80549f58a18a29aaa7fe8b1229622c69ec38
