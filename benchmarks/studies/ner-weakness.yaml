description: ELECTRA's lead over BERT, by kind of task.
scales:
  small: {suite: cpu-full}
  base: {suite: cpu-full}
settings: {detection.correction_weight: 0}  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
