description: The discriminator's AUC and its fine-tuned score as the generator gets stronger.
# The arms are those of generator-size, from the weakest generator up. FLOPs are equal, so a larger one sees fewer tokens.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  uniform: {seeds: 1, settings: {detection.generator: uniform}}
  unigram: {settings: {detection.generator: unigram}}
  quarter: {generator_width: 0.25, generator_depth: 0.5}
  half: {generator_width: 0.5, generator_depth: 0.5}
  full: {generator_width: 1, generator_depth: 0.5}
