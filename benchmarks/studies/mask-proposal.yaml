description: A second network that chooses the masks, against one that replaces tokens.
scales:
  cpu: {seeds: 1}
settings: {detection.correction_weight: 0}  # it would add masked modelling to detection
arms:
  electra: {}
  bert: {settings: {objective: mlm}}
  mask-proposal: {settings: {objective: mask-proposal, detection.rival_summary_weight: 0.5}}
