description: A quarter more pretraining, on the tasks' own training text or on general text.
arms:
  electra: {}
  general-text: {continues: electra, budget: 0.25}
  task-text: {continues: electra, budget: 0.25, text: tasks}
