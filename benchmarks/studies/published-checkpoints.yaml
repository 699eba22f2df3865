description: The published Chinese encoders side by side, with their costs. Nothing is pretrained.
# --model ARM=FOLDER puts a local copy in the place of a hub name.
probes: [cost]
scales:
  cpu: {suite: cpu}
arms:
  bert-base: {model: google-bert/bert-base-chinese}
  roberta-wwm-ext: {model: hfl/chinese-roberta-wwm-ext}
  macbert-base: {model: hfl/chinese-macbert-base}
  albert-base: {model: uer/albert-base-chinese-cluecorpussmall}
  xlnet-base: {model: hfl/chinese-xlnet-base}
  electra-small: {model: hfl/chinese-electra-small-discriminator}
  electra-base: {model: hfl/chinese-electra-base-discriminator}
  electra-180g-small: {model: hfl/chinese-electra-180g-small-discriminator}
  electra-180g-base: {model: hfl/chinese-electra-180g-base-discriminator}
