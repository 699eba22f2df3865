description: How the generator is trained.
scales:
  cpu: {flops: 3.75e+13, seeds: 1}  # enough to show that each arm learns
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  joint: {}
  adversarial: {settings: {detection.training: adversarial}}
  two-stage: {generator_width: 1, generator_depth: 1, settings: {detection.training: two-stage}}
  bert: {settings: {objective: mlm}}
