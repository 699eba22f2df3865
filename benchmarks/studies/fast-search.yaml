description: The fast recipe with one optimiser setting changed, or one of its additions to lean left out.
recipe: fast
equal: tokens
split: tune
first_seed: 100
# The arms' values are multiples of tiny's, so a larger scale is a longer run of the same preset.
scales:
  cpu: {flops: 1.4e+14, suite: cpu, seeds: 1}
  small: {preset: tiny, flops: 1.4e+16, suite: cpu}
  base: {preset: tiny, flops: 1.4e+17, suite: cpu}
settings: {batch_size: 32}
arms:
  default: {}
  half-learning-rate: {settings: {optimizer.learning_rate: 0.0005}}
  double-learning-rate: {settings: {optimizer.learning_rate: 0.002}}
  half-batch: {settings: {batch_size: 16}}
  double-batch: {settings: {batch_size: 64}}
  no-weight-decay: {settings: {optimizer.weight_decay: 0}}
  more-weight-decay: {settings: {optimizer.weight_decay: 0.1}}
  no-word-loss: {settings: {detection.word_weight: 0}}
  no-matching-loss: {settings: {detection.matching_weight: 0}}
