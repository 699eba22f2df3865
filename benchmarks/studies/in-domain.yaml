description: A quarter more pretraining, up to 100 million tokens, on the tasks' own training text or on general text.
settings:
  detection.correction_weight: 0  # it would add masked modelling to detection
# The tasks' text does not grow with the scale: without a limit, `small` would pass over it thousands of times.
arms:
  electra: {}
  general-text: {continues: electra, budget: 0.25, max_tokens: 1.0e+8, settings: {detection.summary_weight: 0.5}}
  task-text: {continues: electra, budget: 0.25, max_tokens: 1.0e+8, text: tasks, settings: {detection.summary_weight: 0.5}}
