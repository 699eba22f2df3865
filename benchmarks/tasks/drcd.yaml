description: DRCD, questions on Wikipedia passages in traditional script, whose answers are spans.
description_zh: DRCD：繁体中文抽取式阅读理解，从维基百科段落中找出问题的答案。
kind: mrc
version: 1
adapt_to_data: false
files:
  train: drcd/DRCD_training.json
  dev: drcd/DRCD_dev.json
  test: drcd/DRCD_test.json
rows: {train: 26936, dev: 3524, test: 3493}
settings:
  all: {max_length: 512, epochs: 2}
  bert-base: {learning_rate: 3.0e-5, bias_correction: false}  # Chinese-BERT-wwm's
alternatives: [drcd_transfer]
source: https://github.com/DRCKnowledgeTeam/DRCD
licence: CC BY-SA 3.0
credit: Delta Research Center (Shao et al. 2018)
downloads:
  drcd/DRCD_training.json:
    url: https://raw.githubusercontent.com/DRCKnowledgeTeam/DRCD/b944790de5af02c5fbb7cd9cb1473d27d169eebf/DRCD_training.json
    sha256: 5e6268091ab98f0bb858f03c77fba85e23b31e49a91638e4f22d0d8ec703f79a
  drcd/DRCD_dev.json:
    url: https://raw.githubusercontent.com/DRCKnowledgeTeam/DRCD/b944790de5af02c5fbb7cd9cb1473d27d169eebf/DRCD_dev.json
    sha256: e236df03861ba241bd7b29628cd48b3b8e339c60137e041a4358b5320ed61928
  drcd/DRCD_test.json:
    url: https://raw.githubusercontent.com/DRCKnowledgeTeam/DRCD/b944790de5af02c5fbb7cd9cb1473d27d169eebf/DRCD_test.json
    sha256: d9de0b4d247a8391ac8daee6c02c2c8272b75562a1e2377b50ae04ecc09a7438
hub:
  repository: clue/clue
  revision: 28178267a609dd08bdc703dd6c931dfc2c2f4431
  config: drcd
  splits: {train: train, dev: validation}
