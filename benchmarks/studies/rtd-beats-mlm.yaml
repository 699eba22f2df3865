description: ELECTRA against a BERT of the discriminator's shape, at equal FLOPs.
settings: {detection.correction_weight: 0, detection.summary_weight: 0}  # each objective as it was published
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
