description: MSRA NER, people, places and organisations in news. The cut with 45,000 training sentences and no dev split.
description_zh: MSRA NER：识别新闻中的人名、地名和机构名。采用训练集为 45,000 句的版本，没有开发集。
kind: ner
version: 1
adapt_to_data: false
files:
  train: msra_ner/msra_train_bio.txt
  test: msra_ner/msra_test_bio.txt
rows: {train: 45000, test: 3442}
labels: [PER, LOC, ORG]
settings:
  all: {epochs: 3}
source: https://github.com/OYE93/Chinese-NLP-Corpus (NER/MSRA)
licence: none stated; first issued for the SIGHAN 2006 bakeoff
credit: Microsoft Research Asia; Levow 2006
# Third parties' copies.
downloads:
  msra_ner/msra_train_bio.txt:
    url: https://raw.githubusercontent.com/zhooufeng/Data/5336c79/MSRA.zip
    sha256: 4f7f24a28b6a5377a768eb740f6e4cc8df37cd5fe06777d0279c7180948d233b
    in_zip: true
  msra_ner/msra_test_bio.txt:
    url: https://raw.githubusercontent.com/OYE93/Chinese-NLP-Corpus/6a1c8002d681792ab705bdd94e13814f76a8ce6e/NER/MSRA/msra_test_bio.txt
    sha256: 2be8e580bcb22e9086e4403d82a7ec0f6e18019ebef35b0fd52941724bdf89a3
