description: What is masked as one.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
  segment_overlap: 0  # this and the next are as in the committed runs
  start.alignment_head: false
arms:
  characters: {settings: {masking.unit: token}}
  words: {settings: {masking.unit: word}}
  ngrams: {seeds: 1, settings: {masking.unit: ngram}}
