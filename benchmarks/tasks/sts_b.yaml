description: The STS Benchmark in Chinese, how alike two sentences are in meaning, as a whole score from 0 to 5.
description_zh: 中文 STS-B：判断两个句子的语义相似度，分数为 0 到 5 的整数。
kind: regression
version: 1
files:
  train: sts_b/sts-b-train.txt
  dev: sts_b/sts-b-dev.txt
  test: sts_b/sts-b-test.txt
rows: {train: 5231, dev: 1458, test: 1361}
columns: {text: 1, pair: 2, label: 3}  # the files have no header
settings:
  all: {max_length: 128, epochs: 5}
source: https://github.com/zejunwang1/CSTS (Chinese-STS-B)
licence: not verified
credit: Cer et al. 2017, translated into Chinese and partly corrected
# A third party's copy.
downloads:
  sts_b/sts-b-train.txt:
    url: https://raw.githubusercontent.com/zejunwang1/CSTS/2e7eeed/Chinese-STS-B/sts-b-train.txt
    sha256: 456904474b184025fc620fa62d887bdcd6c0de28bc94888602fc8112b8d0719c
  sts_b/sts-b-dev.txt:
    url: https://raw.githubusercontent.com/zejunwang1/CSTS/2e7eeed/Chinese-STS-B/sts-b-dev.txt
    sha256: 5d3297cb522b763970631790508c567a141be4d3b729669ae2a19743383340c6
  sts_b/sts-b-test.txt:
    url: https://raw.githubusercontent.com/zejunwang1/CSTS/2e7eeed/Chinese-STS-B/sts-b-test.txt
    sha256: a22c0e4dba5d589b8f68feca2c11329031fdaee084c37c30ebea7feea12a3545
