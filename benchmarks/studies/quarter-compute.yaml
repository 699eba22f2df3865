description: Whether ELECTRA needs only a quarter of BERT's FLOPs.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert@1: {settings: {objective: mlm}}
  bert@1/4: {budget: 0.25, settings: {objective: mlm}}
  electra@1: {}
  electra@1/4: {budget: 0.25}
