description: A second network that chooses the masks, against one that replaces tokens.
scales:
  cpu: {flops: 3.75e+13, seeds: 1}  # enough to show that each arm learns
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  electra: {}
  bert: {settings: {objective: mlm}}
  mask-proposal: {settings: {objective: mask-proposal, detection.rival_summary_weight: 0.5}}
