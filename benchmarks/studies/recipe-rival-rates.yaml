description: The best learning rate for each rival of the lean recipe.
split: tune
first_seed: 100
scales:
  cpu: {flops: 3.0e+13, seeds: 1}
arms:
  paper-our-start-1.25e-4:
    recipe: paper
    settings:
      {optimizer.learning_rate: 1.25e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  paper-our-start-2.5e-4:
    recipe: paper
    settings:
      {optimizer.learning_rate: 2.5e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  paper-our-start-5e-4:
    recipe: paper
    settings:
      {optimizer.learning_rate: 5.0e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  paper-our-start-1e-3:
    recipe: paper
    settings:
      {optimizer.learning_rate: 1.0e-3, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  mlm-5e-4: {settings: {objective: mlm, optimizer.learning_rate: 5.0e-4}}
  mlm-1e-3: {settings: {objective: mlm, optimizer.learning_rate: 1.0e-3}}
  mlm-2e-3: {settings: {objective: mlm, optimizer.learning_rate: 2.0e-3}}
  mlm-4e-3: {settings: {objective: mlm, optimizer.learning_rate: 4.0e-3}}
  # From the stock initialisation, a short run learns too little to tell two learning rates apart.
  paper-2.5e-4: {recipe: paper, budget: 3, settings: {optimizer.learning_rate: 2.5e-4}}
  # In a short sequence, attention has fewer places to search for a token's neighbours.
  paper-5e-4-short-rows:
    recipe: paper
    budget: 3
    settings: {optimizer.learning_rate: 5.0e-4, ramp.short_rows_share: 0.9, ramp.short_row: 32}
