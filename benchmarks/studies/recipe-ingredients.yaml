description: The lean recipe with one thing left out or changed. The start is judged at a quarter of the budget.
split: tune
first_seed: 100
scales:
  cpu: {flops: 4.0e+13, seeds: 1}
arms:
  fast: {}
  no-corrective-loss: {settings: {detection.correction_weight: 0}}
  dropout: {settings: {dropout: 0.1}}
  ngrams: {settings: {masking.unit: ngram}}
  bigram-generator: {settings: {detection.generator: bigram}}
  frozen-generator: {settings: {detection.training: two-stage, detection.generator_stage_share: 0.4}}
  slower-adamw: {settings: {optimizer.learning_rate: 0.0004, optimizer.muon_learning_rate: 0.002}}
  teachers-table: {settings: {objective: distil, distillation.layers: 0}}
  teachers-states: {settings: {objective: distil, distillation.layers: 1}}
  short: {budget: 0.25}
  short-no-local-attention: {budget: 0.25, settings: {start.local_attention: false}}
  short-no-matching-head: {budget: 0.25, settings: {start.matching_head: false}}
  short-no-counted-table: {budget: 0.25, settings: {start.counted_table: false}}
  short-no-passage-counts: {budget: 0.25, settings: {start.topic_share: 0}}
  short-no-biases: {budget: 0.25, settings: {start.frequency_biases: false}}
