description: XLNet against BERT. It has no table of positions, so BERT runs both with and without local attention.
scales:
  cpu: {seeds: 1}
arms:
  bert-counted-start: {settings: {objective: mlm, start.local_attention: false}}
  xlnet: {settings: {objective: xlnet, start.local_attention: false}}
  bert: {settings: {objective: mlm}}
