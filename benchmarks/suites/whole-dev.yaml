description: Four of the whole tasks whose dev scores MiniRBT publishes, to set a small model beside it.
description_zh: MiniRBT 公布了开发集成绩的任务中的四项，使用完整数据，用来与它比较小模型。
seeds: 3
tasks:
  - task: cmrc2018
  - task: ocnli_50k
  - task: tnews
  - task: chnsenticorp
    report: dev
