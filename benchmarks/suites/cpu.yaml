description: Fixed, leak-free samples of six public tasks, small enough for a base-size model on two CPU cores.
description_zh: 六个公开任务的固定样本，已去除训练集泄漏，base 规模的模型用两个 CPU 核心即可跑完。
seeds: 3
# The samples give a base model only 100 to 300 updates, hence the small batches and raised learning rates. Tiny
# and small models are cheap enough to get more epochs. ocnli_3k keeps its published settings; the
# rest put bias_correction back to its default, which is on.
tasks:
  - task: chnsenticorp
    leak_free: true
    rows: {train: 800, test: 600}
    settings: {max_length: 128}
    settings_for:
      all: {epochs: 2, batch_size: 16, bias_correction: null}
      tiny: {epochs: 3, token_learning_rate: 1.0e-3}
      small: {epochs: 3}
      base: {learning_rate: 5.0e-5}
      electra-base: {learning_rate: 1.5e-4}
  - task: tnews
    leak_free: true
    rows: {train: 2400, dev: 2000}
    settings_for:
      all: {epochs: 2, batch_size: 16, head_learning_rate: 1.0e-3, bias_correction: null}
      tiny: {epochs: 3, learning_rate: 3.0e-4, token_learning_rate: 2.0e-3}
      small: {epochs: 3}
      base: {learning_rate: 5.0e-5}
      electra-base: {learning_rate: 1.5e-4}
  - task: ocnli_3k
    leak_free: true
  - task: resume_ner
    leak_free: true
    rows: {train: 600}
    settings_for:
      all: {epochs: 3, batch_size: 16, head_learning_rate: 1.0e-3, bias_correction: null}
      tiny: {epochs: 8, batch_size: 8, head_learning_rate: 5.0e-3}
      small: {epochs: 8}
      base: {learning_rate: 5.0e-5}
      electra-base: {learning_rate: 1.5e-4}
  - task: cluener
    leak_free: true
    rows: {train: 1000, dev: 1000}
    settings_for:
      all: {epochs: 3, batch_size: 16, head_learning_rate: 1.0e-3, bias_correction: null}
      tiny: {epochs: 8, batch_size: 8, head_learning_rate: 5.0e-3}
      small: {epochs: 8}
      base: {learning_rate: 5.0e-5}
      electra-base: {learning_rate: 1.5e-4}
  - task: cmrc2018
    leak_free: true
    passage_characters: 80
    rows: {train: 1200, dev: 600}
    settings: {max_length: 128}
    settings_for:
      all: {epochs: 2, batch_size: 16, head_learning_rate: 1.0e-3, bias_correction: null}
      tiny: {head_learning_rate: 5.0e-3}
      small: {epochs: 4}
      base: {learning_rate: 5.0e-5}
      electra-base: {learning_rate: 1.5e-4}
