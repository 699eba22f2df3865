description: Resume NER, eight types of entity in executives' résumés from Sina Finance.
description_zh: Resume NER：识别新浪财经上市公司高管简历中的八类实体。
kind: ner
version: 1
adapt_to_data: false
files:
  train: resume_ner/train.char.bmes
  dev: resume_ner/dev.char.bmes
  test: resume_ner/test.char.bmes
rows: {train: 3821, dev: 463, test: 477}
labels: [CONT, EDU, LOC, NAME, ORG, PRO, RACE, TITLE]
settings:
  all: {epochs: 3}
  base: {batch_size: 16}
source: https://github.com/jiesutd/LatticeLSTM (ResumeNER)
licence: none stated; citation requested
credit: Zhang and Yang 2018
downloads:
  resume_ner/train.char.bmes:
    url: https://raw.githubusercontent.com/jiesutd/LatticeLSTM/24d17f4/ResumeNER/train.char.bmes
    sha256: 93b9bb0be5dd4730121587f9dc1378de3fbbe55cba1c575edec271f822c27be7
  resume_ner/dev.char.bmes:
    url: https://raw.githubusercontent.com/jiesutd/LatticeLSTM/24d17f4/ResumeNER/dev.char.bmes
    sha256: 1b0d67153e6e8543e9444936ed1b107bd843078c282533898085e1a9aa293952
  resume_ner/test.char.bmes:
    url: https://raw.githubusercontent.com/jiesutd/LatticeLSTM/24d17f4/ResumeNER/test.char.bmes
    sha256: c4a9f42622819a4b59f66e184d446ebfa89b2f1dbba06e11d70675e59fe7e79b
