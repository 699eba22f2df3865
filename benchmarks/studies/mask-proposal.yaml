description: A second network that chooses the masks, against one that replaces tokens.
scales:
  cpu: {seeds: 1}
arms:
  electra: {}
  bert: {settings: {objective: mlm}}
  mask-proposal: {settings: {objective: mask-proposal}}
