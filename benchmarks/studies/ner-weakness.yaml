description: ELECTRA's lead over BERT, by kind of task.
scales:
  small: {suite: cpu-full}
  base: {suite: cpu-full}
arms:
  bert: {settings: {objective: mlm}}
  electra: {}
