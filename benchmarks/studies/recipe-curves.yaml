description: Score against FLOPs for the lean recipe and its rivals, each at its best learning rate.
scales:
  cpu: {flops: 9.0e+13}
arms:
  fast-untrained: {budget: 0}
  fast@1/16: {budget: 0.0625}
  fast@1/4: {budget: 0.25}
  fast@1: {}
  paper-untrained: {recipe: paper, budget: 0}
  paper@1/4: {recipe: paper, budget: 0.25, seeds: 1, settings: {optimizer.learning_rate: 5.0e-4}}
  paper@1: {recipe: paper, seeds: 1, settings: {optimizer.learning_rate: 5.0e-4}}
  paper@3: {recipe: paper, budget: 3, seeds: 1, settings: {optimizer.learning_rate: 5.0e-4}}
  paper-our-start@1/4:
    recipe: paper
    budget: 0.25
    settings:
      {optimizer.learning_rate: 2.5e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  paper-our-start@1:
    recipe: paper
    settings:
      {optimizer.learning_rate: 2.5e-4, start.local_attention: true, start.matching_head: true, start.counted_table: true,
       start.topic_share: 0.3, start.frequency_biases: true}
  mlm@1/4: {budget: 0.25, seeds: 1, settings: {objective: mlm, optimizer.learning_rate: 2.0e-3}}
  # 2e-3 won in short runs and 1e-3 in long ones (see bert-rate), and this budget lies between them.
  mlm@1: {seeds: 1, settings: {objective: mlm, optimizer.learning_rate: 1.0e-3}}
  mlm-2e-3: {seeds: 1, settings: {objective: mlm, optimizer.learning_rate: 2.0e-3}}
