description: What the two networks share. The generator has the discriminator's shape, as sharing everything needs.
scales:
  cpu: {flops: 3.75e+13, seeds: 1}  # enough to show that each arm learns
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  embeddings: {generator_width: 1, generator_depth: 1, settings: {detection.sharing: embeddings}}
  none: {generator_width: 1, generator_depth: 1, settings: {detection.sharing: none}}
  everything: {generator_width: 1, generator_depth: 1, settings: {detection.sharing: everything}}
  disentangled: {generator_width: 1, generator_depth: 1, settings: {detection.sharing: disentangled}}
