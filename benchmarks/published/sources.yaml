# Each source's figures are in the CSV file of its name, as the source prints them.
sources:
  chinese_electra:
    label: Chinese-ELECTRA
    repository: ymcui/Chinese-ELECTRA
    commit: "3765b2d"
    section: README, 基线系统效果
    note: Its single figures are probably best runs, since ELECTRA-large's equal the best of 10 that MacBERT reports.
    note_zh: 只给出单个数字的行很可能是最好成绩，因为其中 ELECTRA-large 的数字与 MacBERT 报告的 10 次最好成绩相同。
  chinese_electra_small:
    label: Chinese-ELECTRA issue 2
    repository: ymcui/Chinese-ELECTRA
    commit: ""
    section: the maintainer's reply in issue 2
    note: A RoBERTa of ELECTRA-small's size, pretrained for the same million steps.
    note_zh: 与 ELECTRA-small 同等规模的 RoBERTa，同样预训练一百万步。
  bert_wwm:
    label: Chinese-BERT-wwm
    repository: ymcui/Chinese-BERT-wwm
    commit: "f6410cb"
    section: README, 中文基线系统效果, 小参数量模型
    note: BERT-wwm, BERT-wwm-ext and RoBERTa-wwm-ext start from Google's BERT, not from scratch.
    note_zh: BERT-wwm、BERT-wwm-ext 和 RoBERTa-wwm-ext 由谷歌的 BERT 继续训练而来，并非从头训练。
  macbert:
    label: MacBERT
    repository: ymcui/MacBERT
    commit: "9a72882"
    section: README, 基线效果
  cui_2021:
    label: Cui et al. 2021
    repository: Pre-Training with Whole Word Masking for Chinese BERT
    commit: ""
    section: Tables VII and VIII
  minirbt:
    label: MiniRBT
    repository: iflytek/MiniRBT
    commit: "195c81e"
    section: README, 中文基线系统效果
    note: Each figure is a mean of three runs or more, for whichever of 2, 3, 5 and 10 epochs did best. RBT4 and MiniRBT were distilled.
    note_zh: 每个数字是至少三次运行的均值，取 2、3、5、10 轮中最好的一组。RBT4 和 MiniRBT 由蒸馏得到。
  xlnet:
    label: Chinese-XLNet
    repository: ymcui/Chinese-XLNet
    commit: "63f11b1"
    section: README, 基线系统效果
  albert:
    label: albert_zh
    repository: brightmart/albert_zh
    commit: "52149e8"
    section: README, 中文任务集上效果对比测试
    note: The sizes of large and xlarge are CLUE's.
    note_zh: large 和 xlarge 的参数量取自 CLUE。
  clue:
    label: CLUE
    repository: CLUEbenchmark/CLUE
    commit: "9d23293"
    section: README, 各任务详细对比
    note: Sizes are from its table of classification tasks. For WSC it prints a second, unexplained figure, left out here.
    note_zh: 参数量取自其分类任务榜单。原文在 WSC 上另有一个未加说明的数字，此处从略。
  clue_electra:
    label: CLUE ELECTRA
    repository: CLUEbenchmark/ELECTRA
    commit: "c04ffbd"
    section: README, Performance
  ocnli:
    label: OCNLI
    repository: CLUEbenchmark/OCNLI
    commit: "b53efde"
    section: README, Results
  cluener:
    label: CLUENER2020
    repository: CLUEbenchmark/CLUENER2020
    commit: "2e8fccd"
    section: README, 效果对比
    note: The test labels are withheld, so no local score is comparable.
    note_zh: 测试集标签未公开，本地得分无法与之比较。
  ner_survey:
    label: DeepIE
    repository: loujie0822/DeepIE
    commit: "748d17b"
    section: the survey table of Chinese NER
    note: It collects figures from other papers and names no split. They are listed under test, which such papers usually report.
    note_zh: 数字汇总自其他论文，未注明数据划分；这类论文通常报告测试集，因此列在测试集下。
