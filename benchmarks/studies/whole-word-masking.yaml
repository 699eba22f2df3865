description: What is masked as one.
settings: {detection.correction_weight: 0, detection.summary_weight: 0}  # each objective as it was published
arms:
  characters: {settings: {masking.unit: token}}
  words: {settings: {masking.unit: word}}
  ngrams: {seeds: 1, settings: {masking.unit: ngram}}
