description: Fifteen choices in sixteen runs. Each choice is made one way in eight of them, and balanced against every other.
# A two-level fractional factorial. An effect is then a difference of two means of eight, and has a third of the noise
# of one run against another. The price is that each is confounded with interactions of the others.
# `python -m benchmarks.recipe_effects` works out the effects.
split: tune
first_seed: 100
scales:
  cpu: {flops: 4.0e+13, seeds: 1}
settings: {ramp.short_row: 32}
arms:
  run-01:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 1, optimizer.learning_rate: 0.002, masking.rate: 0.3, optimizer.hold_share: 0.5,
       detection.temperature: 1.4, optimizer.warmup_steps: 200, start.pooling_token: true, masking.unit: token,
       ramp.small_batch_share: 0.5, detection.weight: 40, detection.summary_weight: 0.5, ramp.short_rows_share: 0.7,
       detection.sharing: disentangled}
  run-02:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 1, optimizer.learning_rate: 0.002, masking.rate: 0.15, optimizer.hold_share: 0.5,
       detection.temperature: 1, optimizer.warmup_steps: 200, start.pooling_token: true, masking.unit: word,
       ramp.small_batch_share: 0, detection.weight: 40, detection.summary_weight: 0, ramp.short_rows_share: 0,
       detection.sharing: embeddings}
  run-03:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 1, optimizer.learning_rate: 0.001, masking.rate: 0.3, optimizer.hold_share: 0.5,
       detection.temperature: 1.4, optimizer.warmup_steps: 30, start.pooling_token: false, masking.unit: token,
       ramp.small_batch_share: 0, detection.weight: 10, detection.summary_weight: 0.5, ramp.short_rows_share: 0,
       detection.sharing: embeddings}
  run-04:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 1, optimizer.learning_rate: 0.001, masking.rate: 0.15, optimizer.hold_share: 0.5,
       detection.temperature: 1, optimizer.warmup_steps: 30, start.pooling_token: false, masking.unit: word,
       ramp.small_batch_share: 0.5, detection.weight: 10, detection.summary_weight: 0, ramp.short_rows_share: 0.7,
       detection.sharing: disentangled}
  run-05:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 1, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.002,
       masking.rate: 0.3, optimizer.hold_share: 0, detection.temperature: 1.4, optimizer.warmup_steps: 30,
       start.pooling_token: true, masking.unit: word, ramp.small_batch_share: 0.5, detection.weight: 10,
       detection.summary_weight: 0, ramp.short_rows_share: 0.7, detection.sharing: embeddings}
  run-06:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 1, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.002,
       masking.rate: 0.15, optimizer.hold_share: 0, detection.temperature: 1, optimizer.warmup_steps: 30,
       start.pooling_token: true, masking.unit: token, ramp.small_batch_share: 0, detection.weight: 10,
       detection.summary_weight: 0.5, ramp.short_rows_share: 0, detection.sharing: disentangled}
  run-07:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 1, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.001,
       masking.rate: 0.3, optimizer.hold_share: 0, detection.temperature: 1.4, optimizer.warmup_steps: 200,
       start.pooling_token: false, masking.unit: word, ramp.small_batch_share: 0, detection.weight: 40,
       detection.summary_weight: 0, ramp.short_rows_share: 0, detection.sharing: disentangled}
  run-08:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 1, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.001,
       masking.rate: 0.15, optimizer.hold_share: 0, detection.temperature: 1, optimizer.warmup_steps: 200,
       start.pooling_token: false, masking.unit: token, ramp.small_batch_share: 0.5, detection.weight: 40,
       detection.summary_weight: 0.5, ramp.short_rows_share: 0.7, detection.sharing: embeddings}
  run-09:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 0, optimizer.learning_rate: 0.002, masking.rate: 0.3, optimizer.hold_share: 0,
       detection.temperature: 1, optimizer.warmup_steps: 200, start.pooling_token: false, masking.unit: token,
       ramp.small_batch_share: 0.5, detection.weight: 10, detection.summary_weight: 0, ramp.short_rows_share: 0,
       detection.sharing: embeddings}
  run-10:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 0, optimizer.learning_rate: 0.002, masking.rate: 0.15, optimizer.hold_share: 0,
       detection.temperature: 1.4, optimizer.warmup_steps: 200, start.pooling_token: false, masking.unit: word,
       ramp.small_batch_share: 0, detection.weight: 10, detection.summary_weight: 0.5, ramp.short_rows_share: 0.7,
       detection.sharing: disentangled}
  run-11:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 0, optimizer.learning_rate: 0.001, masking.rate: 0.3, optimizer.hold_share: 0,
       detection.temperature: 1, optimizer.warmup_steps: 30, start.pooling_token: true, masking.unit: token,
       ramp.small_batch_share: 0, detection.weight: 40, detection.summary_weight: 0, ramp.short_rows_share: 0.7,
       detection.sharing: disentangled}
  run-12:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 0, optimizer.learning_rate: 0.001, masking.rate: 0.15, optimizer.hold_share: 0,
       detection.temperature: 1.4, optimizer.warmup_steps: 30, start.pooling_token: true, masking.unit: word,
       ramp.small_batch_share: 0.5, detection.weight: 40, detection.summary_weight: 0.5, ramp.short_rows_share: 0,
       detection.sharing: embeddings}
  run-13:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 0, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.002,
       masking.rate: 0.3, optimizer.hold_share: 0.5, detection.temperature: 1, optimizer.warmup_steps: 30,
       start.pooling_token: false, masking.unit: word, ramp.small_batch_share: 0.5, detection.weight: 40,
       detection.summary_weight: 0.5, ramp.short_rows_share: 0, detection.sharing: disentangled}
  run-14:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 0, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.002,
       masking.rate: 0.15, optimizer.hold_share: 0.5, detection.temperature: 1.4, optimizer.warmup_steps: 30,
       start.pooling_token: false, masking.unit: token, ramp.small_batch_share: 0, detection.weight: 40,
       detection.summary_weight: 0, ramp.short_rows_share: 0.7, detection.sharing: embeddings}
  run-15:
    generator_width: 0.5
    generator_depth: 0.25
    settings:
      {detection.correction_weight: 0, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.001,
       masking.rate: 0.3, optimizer.hold_share: 0.5, detection.temperature: 1, optimizer.warmup_steps: 200,
       start.pooling_token: true, masking.unit: word, ramp.small_batch_share: 0, detection.weight: 10,
       detection.summary_weight: 0.5, ramp.short_rows_share: 0.7, detection.sharing: embeddings}
  run-16:
    generator_width: 0.25
    generator_depth: 0.5
    settings:
      {detection.correction_weight: 0, optimizer.muon_learning_rate: null, optimizer.learning_rate: 0.001,
       masking.rate: 0.15, optimizer.hold_share: 0.5, detection.temperature: 1.4, optimizer.warmup_steps: 200,
       start.pooling_token: true, masking.unit: token, ramp.small_batch_share: 0.5, detection.weight: 10,
       detection.summary_weight: 0, ramp.short_rows_share: 0, detection.sharing: disentangled}
