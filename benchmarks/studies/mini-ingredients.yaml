description: The recipe that shrinks bert-base-chinese into mini, with one thing left out or changed.
split: tune
first_seed: 100
tasks: [tnews, cluener, cmrc2018]
scales:
  cpu: {preset: mini, flops: 6.0e+13, suite: cpu, seeds: 1}
  small: {preset: mini, flops: 6.0e+15, suite: cpu}
  base: {preset: mini, flops: 6.0e+17, suite: cpu}
# The arms share the teacher's hidden states, but each is charged for computing them.
settings: {objective: distil, teacher_cache: runs/teacher-states}
arms:
  default: {}
  # Inheriting costs 1.4e13 FLOPs beside the budget, which this arm spends on steps.
  no-inheriting: {budget: 1.23, settings: {distillation.inherit: false}}
  twelfth-layer: {settings: {distillation.layers: 12}}
  no-middle-layer: {settings: {distillation.middle_weight: 0}}
  no-pooled-target: {settings: {distillation.pooled_weight: 0}}
  one-pass: {settings: {distillation.passes: 1}}
  detection-throughout: {settings: {distillation.matching_only_share: 0}}
  no-overlapping-segments: {settings: {segment_overlap: 0}}
  no-shorter-sequences: {settings: {ramp.halvings: 0}}
  adamw: {settings: {optimizer.muon_learning_rate: null}}
  four-heads: {settings: {model.heads: 4}}
  shallow-and-wide: {settings: {model.layers: 4, model.hidden: 320, model.heads: 10, model.feed_forward: 1280, embeddings.width: 320}}
