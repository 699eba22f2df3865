description: ELECTRA against a BERT of the discriminator's shape, at equal FLOPs.
scales:
  cpu: {rates: {bert: 2.0e-3}}
settings: {detection.correction_weight: 0, detection.summary_weight: 0}  # each objective as it was published
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  untrained: {budget: 0}  # the starting weights, which both share
