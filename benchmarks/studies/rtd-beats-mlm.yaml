description: ELECTRA against a BERT of the discriminator's shape, at equal FLOPs.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  untrained: {budget: 0}  # the initial weights, which both share
  bert-bare: {seeds: 1, settings: {objective: mlm, detection.summary_weight: 0}}
  electra-bare: {seeds: 1, settings: {detection.summary_weight: 0}}
