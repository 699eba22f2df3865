description: ELECTRA against a BERT of the discriminator's shape, at equal FLOPs.
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
