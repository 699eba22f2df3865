description: ELECTRA beside BERT, task by task. The claim sets its lead on classification against its lead on NER.
scales:
  small: {suite: cpu-full}
  base: {suite: cpu-full}
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
