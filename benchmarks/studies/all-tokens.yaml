description: Where ELECTRA's gain comes from. The paper's four objectives beside BERT.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  electra-15: {settings: {objective: electra-15, detection.rival_summary_weight: 0.5}}
  replace-mlm: {settings: {objective: replace-mlm, detection.rival_summary_weight: 0.5}}
  all-tokens-mlm: {settings: {objective: all-tokens-mlm, detection.rival_summary_weight: 0.5}}
