description: The same number of tokens, of fresh text and of a slice that is repeated. Nine is 180 GB over 20.
scales:
  cpu: {flops: 3.75e+13, seeds: 1}  # enough to show that each arm learns
  small: {corpus: 180g}  # the fresh arm would pass over 20g three times
equal: tokens
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  nine-passes: {settings: {repeats: 9}}
  fresh: {}
