description: Step time, peak memory, latency and weight size at the published small and base shapes.
# Weights are random, the vocabulary is BERT's, and each arm is timed by turns with a BERT of its shape.
tasks: []
probes: [cost]
arms:
  electra-small: {preset: small, recipe: paper, settings: {objective: rtd}}
  albert-small: {preset: small, recipe: paper, settings: {objective: albert, embeddings.width: 128}}
  xlnet-small: {preset: small, recipe: paper, settings: {objective: xlnet}}
  electra-base: {preset: base, recipe: paper, settings: {objective: rtd}}
  albert-base: {preset: base, recipe: paper, settings: {objective: albert, embeddings.width: 128}}
  xlnet-base: {preset: base, recipe: paper, settings: {objective: xlnet}}
