description: Cloze and prompting by a BERT, ELECTRA's generator and its discriminator.
tasks: []
probes: [cloze, prompt]
scales:
  cpu: {suite: cpu}
  small: {suite: cpu}
  base: {suite: cpu}
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  bert-base-chinese: {model: google-bert/bert-base-chinese}
  shipped: {model: checkpoints/chinese-electra-tiny}
