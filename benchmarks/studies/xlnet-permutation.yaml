description: XLNet against BERT. It has no table of positions, so BERT runs both with and without local attention.
scales:
  cpu: {flops: 7.5e+13, seeds: 1}  # with half of this, BERT without local attention does not learn
settings:
  detection.correction_weight: 0
  detection.summary_weight: 0  # the rival cannot take the summary loss
arms:
  bert-counted-start: {settings: {objective: mlm, start.local_attention: false}}
  xlnet: {settings: {objective: xlnet, start.local_attention: false}}
  bert: {settings: {objective: mlm}}
