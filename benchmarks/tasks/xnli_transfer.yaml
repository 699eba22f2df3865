description: XNLI's Chinese dev and test pairs, after training on 10,000 pairs of OCNLI.
description_zh: XNLI 迁移版：在 OCNLI 的 10,000 对数据上训练，在 XNLI 的中文开发集和测试集上评测。
kind: classification
version: 1
adapt_to_data: false
reduced: true
splits_from: {train: ocnli_10k, dev: xnli, test: xnli}
labels: [entailment, neutral, contradiction]
settings:
  all: {max_length: 128, epochs: 3}
  bert-base: {learning_rate: 2.0e-5, bias_correction: false}  # the OCNLI baselines'
source: https://github.com/CLUEbenchmark/OCNLI and https://github.com/facebookresearch/XNLI
licence: CC BY-NC 2.0 and 4.0
credit: Hu et al. 2020; Conneau et al. 2018
