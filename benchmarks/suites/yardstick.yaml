description: One task of each kind, cut so that one core judges a tiny model in minutes. Choose with --split tune.
description_zh: 每类任务各取一个并加以裁剪，单个 CPU 核心几分钟即可评测一个 tiny 模型。调参请用 --split tune。
seeds: 3
# Every model gets the same settings. The evaluation samples are large, since scoring costs little and cuts the noise.
tasks:
  - task: cluener
    leak_free: true
    metric: f1  # pooled over the types, which is steadier than their mean
    rows: {train: 1000, dev: 1000}
    settings: {epochs: 3, batch_size: 8, learning_rate: 1.0e-3, head_learning_rate: 5.0e-3, max_length: 64, dropout: 0}
  - task: tnews
    leak_free: true
    rows: {train: 2400, dev: 2000}
    settings:
      {epochs: 2, batch_size: 16, learning_rate: 3.0e-4, head_learning_rate: 1.0e-3, token_learning_rate: 2.0e-3,
       max_length: 64, dropout: 0}
  - task: ocnli_10k
    leak_free: true
    rows: {train: 3000, dev: 1000}
    settings:
      {epochs: 1, batch_size: 16, learning_rate: 2.0e-4, head_learning_rate: 3.0e-4, token_learning_rate: 2.0e-4,
       max_length: 128, dropout: 0}
  - task: cmrc2018
    leak_free: true
    passage_characters: 80
    rows: {train: 1200, dev: 600}
    settings: {epochs: 1, batch_size: 8, learning_rate: 1.0e-3, head_learning_rate: 5.0e-3, max_length: 128, dropout: 0}
