description: Where ELECTRA's gain comes from. The paper's four objectives beside BERT.
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
  electra-15: {settings: {objective: electra-15}}
  replace-mlm: {settings: {objective: replace-mlm}}
  all-tokens-mlm: {settings: {objective: all-tokens-mlm}}
