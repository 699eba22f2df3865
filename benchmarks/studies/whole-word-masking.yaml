description: What is masked as one.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
arms:
  characters: {settings: {masking.unit: token}}
  words: {settings: {masking.unit: word}}
  ngrams: {seeds: 1, settings: {masking.unit: ngram}}
