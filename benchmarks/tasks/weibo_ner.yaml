description: Weibo NER, named and nominal mentions in posts. 40 of the 270 test posts are also in train.
description_zh: Weibo NER：识别微博中的专名实体和泛指实体。测试集的 270 条微博中，有 40 条也出现在训练集里。
kind: ner
version: 1
adapt_to_data: false
files:
  train: weibo_ner/weiboNER_2nd_conll.train
  dev: weibo_ner/weiboNER_2nd_conll.dev
  test: weibo_ner/weiboNER_2nd_conll.test
rows: {train: 1350, dev: 270, test: 270}
labels: [GPE.NAM, GPE.NOM, LOC.NAM, LOC.NOM, ORG.NAM, ORG.NOM, PER.NAM, PER.NOM]
settings:  # not published ones: three epochs of 32 would be only 129 updates
  all: {epochs: 10}
  base: {batch_size: 16}
source: https://github.com/hltcoe/golden-horse (data)
licence: labels CC BY-SA 3.0; posts under Weibo's terms
credit: Peng and Dredze 2015; revised by He and Sun 2016
downloads:
  weibo_ner/weiboNER_2nd_conll.train:
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08/data/weiboNER_2nd_conll.train
    sha256: 4e8954c54ab33b0afc9a8abb85715c47422645cc6d1b49fdb24540f4a427e997
  weibo_ner/weiboNER_2nd_conll.dev:
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08/data/weiboNER_2nd_conll.dev
    sha256: e72730d83aac680505280b6301c879b3ba470d29ac308979d48cdc58ee4907cc
  weibo_ner/weiboNER_2nd_conll.test:
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08/data/weiboNER_2nd_conll.test
    sha256: faaf6c0ebde5348b935cfd5c89f0f22c9e0779d60667d8b5efbc647b6707d50e
