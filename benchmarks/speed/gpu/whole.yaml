description: CMRC 2018 and OCNLI, at full size.
description_zh: CMRC 2018 与 OCNLI，使用完整数据。
seeds: 1
tasks:
  - task: ocnli_50k
  - task: cmrc2018
