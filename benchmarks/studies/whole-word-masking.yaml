description: What is masked as one.
arms:
  characters: {settings: {masking.unit: token}}
  words: {settings: {masking.unit: word}}
  ngrams: {seeds: 1, settings: {masking.unit: ngram}}
