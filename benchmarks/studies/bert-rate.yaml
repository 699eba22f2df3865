description: BERT's learning rate at the full budget of the studies of claims. Short runs could not tell these two apart.
# Its runs take the seed and the settings of `bert-bare` in rtd-beats-mlm. Choosing with that seed can only favour BERT.
split: tune
scales:
  cpu: {seeds: 1}
settings:
  objective: mlm
  detection.correction_weight: 0
  detection.summary_weight: 0
arms:
  bert-2e-3: {settings: {optimizer.learning_rate: 2.0e-3}}
  bert-1e-3: {settings: {optimizer.learning_rate: 1.0e-3}}
