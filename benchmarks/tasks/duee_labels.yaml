description: The event types of DuEE, 65 labels of which one or more apply to each news sentence.
description_zh: DuEE 事件类型：多标签分类，共 65 个标签，每条新闻句子对应一个或多个。
kind: multilabel
version: 1
files:
  train: duee_labels/train.csv
  test: duee_labels/test.csv
rows: {train: 11958, test: 1498}
columns: {text: content, label: label}
label_separator: "|"
settings:
  all: {max_length: 256, epochs: 10}  # the source's scores for BERT-base are after 10 epochs
source: https://github.com/percent4/keras_bert_multi_label_cls (data)
licence: not verified
credit: the event extraction task of the 2020 Language and Intelligence Challenge
# A third party's conversion to labels.
downloads:
  duee_labels/train.csv:
    url: https://raw.githubusercontent.com/percent4/keras_bert_multi_label_cls/a0bf6dd/data/train.csv
    sha256: b2a1f3df8b9b50ebd00fa6b64e97424a024a9716e8715d93cc0ffd83a9a9335d
  duee_labels/test.csv:
    url: https://raw.githubusercontent.com/percent4/keras_bert_multi_label_cls/a0bf6dd/data/test.csv
    sha256: 8862b10e82511ffbee42a6123334a6933edf38840f01ebc796b40bb8cb13dbd6
