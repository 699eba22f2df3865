description: SIGHAN 2015, finding the wrong characters in essays by learners of Chinese. Detection only, as tagging.
description_zh: SIGHAN 2015：找出汉语学习者作文中的错别字。按序列标注处理，只检错，不纠错。
kind: ner
version: 1
files:
  train: sighan2015/train.tsv
  test: sighan2015/test.tsv
rows: {train: 2338, test: 1100}
columns: {text: 1, label: 2}  # the files have no header
corrections: typo
labels: [typo]
settings:
  all: {epochs: 5}
source: https://github.com/shibing624/pycorrector (examples/data/sighan_2015)
licence: not verified
credit: Tseng et al. 2015
# A third party's copy, in Simplified characters.
downloads:
  sighan2015/train.tsv:
    url: https://raw.githubusercontent.com/shibing624/pycorrector/fc8aa56/examples/data/sighan_2015/train.tsv
    sha256: e7f2d098d3fd359a68b9e59dfb06a1d18cd21a37287b66a06d37aef6afa7d989
  sighan2015/test.tsv:
    url: https://raw.githubusercontent.com/shibing624/pycorrector/fc8aa56/examples/data/sighan_2015/test.tsv
    sha256: 887b3a0a5019bd7e36ce0541a12778e531f002692ef169d81ef4b9eb13180752
