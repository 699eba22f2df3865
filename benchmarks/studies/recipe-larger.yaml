description: The lean recipe at 6 layers of 192, against its own starting weights and against paper given them.
scales:
  cpu: {flops: 2.7e+14, seeds: 1}
# The committed runs have neither overlapping segments nor the alignment head.
settings:
  {model.layers: 6, model.hidden: 192, model.heads: 6, model.feed_forward: 768, embeddings.width: 192,
   generator.layers: 2, generator.hidden: 64, generator.heads: 2, generator.feed_forward: 256,
   optimizer.learning_rate: 5.0e-4}
arms:
  fast-untrained: {budget: 0}
  fast@1/12: {budget: 0.0833}
  fast@1: {}
  paper-our-start@1/3:
    recipe: paper
    budget: 0.3333
    settings:
      {optimizer.learning_rate: 2.5e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
