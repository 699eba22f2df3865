description: A quarter more pretraining, on the tasks' own training text or on general text.
settings: {detection.correction_weight: 0}  # it would add masked modelling to detection
arms:
  electra: {}
  general-text: {continues: electra, budget: 0.25, settings: {detection.summary_weight: 0.5}}
  task-text: {continues: electra, budget: 0.25, text: tasks, settings: {detection.summary_weight: 0.5}}
