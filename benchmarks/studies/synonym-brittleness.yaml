description: The drop in score when questions and sentences get synonyms, or homophone typos.
tasks: []
probes: [robustness]
scales:
  cpu: {suite: cpu}
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  bert-base-chinese: {model: google-bert/bert-base-chinese, seeds: 1}
  shipped: {model: checkpoints/chinese-electra-tiny}
