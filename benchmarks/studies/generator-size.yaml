description: The generator's width, at half the discriminator's depth and equal FLOPs.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  quarter: {generator_width: 0.25, generator_depth: 0.5}
  half: {generator_width: 0.5, generator_depth: 0.5}
  full: {generator_width: 1, generator_depth: 0.5}
  unigram: {settings: {detection.generator: unigram}}
  uniform: {seeds: 1, settings: {detection.generator: uniform}}
