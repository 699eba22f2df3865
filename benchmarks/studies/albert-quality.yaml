description: ALBERT against a BERT of its shape, with its layers shared and un-shared in fine-tuning.
scales:
  cpu: {flops: 3.75e+13, seeds: 1}  # enough to show that each arm learns
settings:
  detection.correction_weight: 0
  detection.summary_weight: 0  # the rival cannot take the summary loss
arms:
  bert: {settings: {objective: mlm}}
  bert-narrow-table: {embedding_share: 0.5, settings: {objective: mlm}}
  albert: {embedding_share: 0.5, settings: {objective: albert}}
  albert-unshared: {embedding_share: 0.5, settings: {objective: albert}, finetune: {unshare_layers: true}}
