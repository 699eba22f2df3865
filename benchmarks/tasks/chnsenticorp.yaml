description: ChnSentiCorp, positive or negative customer reviews. 331 of the 1,200 test reviews are also in train.
description_zh: ChnSentiCorp：判断顾客评论是好评还是差评。测试集的 1,200 条评论中，有 331 条也出现在训练集里。
kind: classification
version: 1
adapt_to_data: false
files:
  train: chnsenticorp/train.tsv
  dev: chnsenticorp/dev.tsv
  test: chnsenticorp/test.tsv
rows: {train: 9600, dev: 1200, test: 1200}
columns: {text: text_a, label: label}
labels: ["0", "1"]
settings:
  all: {max_length: 256, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
prompt: {pattern: "很{word}。{text}", words: {"0": 差, "1": 好}}
source: https://github.com/ymcui/Chinese-BERT-wwm
licence: none stated
credit: Tan Songbo
downloads:
  chnsenticorp/train.tsv:
    url: https://raw.githubusercontent.com/ymcui/Chinese-BERT-wwm/f6410cb/data/chnsenticorp/chnsenticorp.zip
    sha256: 0b2653c23e5c79f539472e90cb10522f0ada4b80d3da95572d8b48fda47d5b33
    in_zip: true
  chnsenticorp/dev.tsv:
    url: https://raw.githubusercontent.com/ymcui/Chinese-BERT-wwm/f6410cb/data/chnsenticorp/chnsenticorp.zip
    sha256: d129e443eac08ce7643013dad496a8edf282be39cac1a4f2ad080818b296b331
    in_zip: true
  chnsenticorp/test.tsv:
    url: https://raw.githubusercontent.com/ymcui/Chinese-BERT-wwm/f6410cb/data/chnsenticorp/chnsenticorp.zip
    sha256: 34f9d71eba6096cd8689e18913d28cf9a5f3c18a6c2804cd13304a321738c4bc
    in_zip: true
hub:
  repository: lansinuote/ChnSentiCorp  # a community upload
  revision: b0c4c119c3fb33b8e735969202ef9ad13d717e5a
  splits: {train: train, dev: validation, test: test}
  columns: {text: text, label: label}
  classes: {label: ["0", "1"]}
