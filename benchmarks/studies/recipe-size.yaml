description: Two shapes at the same FLOPs, and a denser way to train the smaller one.
split: tune
first_seed: 100
scales:
  cpu: {flops: 9.0e+13, seeds: 1}
arms:
  tiny: {}
  tiny-untrained: {budget: 0}
  tiny-dense:
    generator_width: 0.5
    generator_depth: 0.25
    settings: {masking.rate: 0.25, ramp.short_rows_share: 0.7, ramp.short_row: 64}
  6x192:
    settings:
      {model.layers: 6, model.hidden: 192, model.heads: 6, model.feed_forward: 768, embeddings.width: 192,
       generator.layers: 2, generator.hidden: 64, generator.heads: 2, generator.feed_forward: 256}
  6x192-untrained:
    budget: 0
    settings:
      {model.layers: 6, model.hidden: 192, model.heads: 6, model.feed_forward: 768, embeddings.width: 192,
       generator.layers: 2, generator.hidden: 64, generator.heads: 2, generator.feed_forward: 256}
  6x192-half-rate:
    settings:
      {model.layers: 6, model.hidden: 192, model.heads: 6, model.feed_forward: 768, embeddings.width: 192,
       generator.layers: 2, generator.hidden: 64, generator.heads: 2, generator.feed_forward: 256,
       optimizer.learning_rate: 5.0e-4}
  shipped: {model: checkpoints/chinese-electra-tiny}
