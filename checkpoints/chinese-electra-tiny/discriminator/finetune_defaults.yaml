# The default for tiny models, 1e-2, also has to suit untrained ones. This one was chosen on ChnSentiCorp's tune split.
single_texts:
  token_learning_rate: 1.0e-3
