description: The drop in score when questions and sentences get synonyms, or homophone typos.
tasks: []
probes: [robustness]
scales:
  cpu: {suite: cpu}
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
  segment_overlap: 0  # this and the next are as in the committed runs
  start.alignment_head: false
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  bert-base-chinese: {model: google-bert/bert-base-chinese, seeds: 1}
  shipped: {model: checkpoints/chinese-electra-tiny}
