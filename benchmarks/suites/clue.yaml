description: All of CLUE, scored on dev since the test labels are withheld. The average is not the CLUE score.
description_zh: CLUE 的全部任务。测试集标签不公开，因此在开发集上评测；平均分不等于 CLUE 总分。
seeds: 3
# The names are those of CLUE's submission instructions. Version 1.1 replaced four test sets, and each version has a name.
tasks:
  - task: afqmc
    submission: {files: {afqmc_predict.json: afqmc/test.json}}
  - task: tnews
    submission: {files: {tnews11_predict.json: tnews/test.json, tnews10_predict.json: tnews/test1.0.json}}
  - task: iflytek
    submission: {files: {iflytek_predict.json: iflytek/test.json}}
  - task: cmnli
    submission: {files: {cmnli_predict.json: cmnli/test.json}}
  - task: ocnli_50k
    submission: {files: {ocnli_50k_predict.json: ocnli/test.json}}
  - task: cluewsc2020
    submission:
      files: {cluewsc11_predict.json: cluewsc2020/test.json, cluewsc10_predict.json: cluewsc2020/test1.0.json}
  - task: csl
    submission: {files: {csl_predict.json: csl/test.json}}
  - task: cmrc2018
    metric: em  # CLUE's headline
    submission: {files: {cmrc2018_predict.json: cmrc2018/test.json}, field: answer, form: mapping}
  - task: chid
    submission:
      files: {chid11_predict.json: chid/test1.1.json, chid10_predict.json: chid/test1.0.json}
      field: choice
      form: mapping
  - task: c3
    report: dev
    submission: {files: {c311_predict.json: c3/test1.1.json, c310_predict.json: c3/test1.0.json}, field: choice}
