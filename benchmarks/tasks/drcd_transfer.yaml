description: DRCD's dev and test questions, in traditional script, after training on CMRC 2018, in simplified.
description_zh: DRCD 迁移版：在简体的 CMRC 2018 上训练，在繁体的 DRCD 开发集和测试集上评测。
kind: mrc
version: 1
adapt_to_data: false
reduced: true
splits_from: {train: cmrc2018, dev: drcd, test: drcd}
settings:
  all: {max_length: 512, epochs: 2}
  bert-base: {learning_rate: 3.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
source: https://github.com/ymcui/cmrc2018 and https://github.com/DRCKnowledgeTeam/DRCD
licence: CC BY-SA 4.0 and 3.0
credit: Cui et al. 2019; Delta Research Center (Shao et al. 2018)
