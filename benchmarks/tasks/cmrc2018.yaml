description: CMRC 2018, questions on Wikipedia passages whose answers are spans.
description_zh: CMRC 2018：抽取式阅读理解，从维基百科段落中找出问题的答案。
kind: mrc
version: 1
adapt_to_data: false
files:
  train: cmrc2018/squad-style-data/cmrc2018_train.json
  dev: cmrc2018/squad-style-data/cmrc2018_dev.json
rows: {train: 10142, dev: 3219}
report: dev  # the test labels are withheld
settings:
  all: {max_length: 512, epochs: 2}
  bert-base: {learning_rate: 3.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
source: https://github.com/ymcui/cmrc2018
licence: CC BY-SA 4.0
credit: Cui et al. 2019 (HIT and iFLYTEK)
downloads:
  cmrc2018/squad-style-data/cmrc2018_train.json:
    url: https://raw.githubusercontent.com/ymcui/cmrc2018/c0eb1b6ba219847457e6af3180da722bbeb656af/squad-style-data/cmrc2018_train.json
    sha256: 5497aa2f81908e31d6b0e27d99b1f90ab63a8f58fa92fffe5d17cf62eba0c212
  cmrc2018/squad-style-data/cmrc2018_dev.json:
    url: https://raw.githubusercontent.com/ymcui/cmrc2018/c0eb1b6ba219847457e6af3180da722bbeb656af/squad-style-data/cmrc2018_dev.json
    sha256: e9ff74231f05c230c6fa88b84441ee334d97234cbb610991cd94b82db00c7f1f
hub:
  repository: hfl/cmrc2018
  revision: 137f2c45a24275fb68f6961c4d357f46288886aa
  splits: {train: train, dev: validation}
