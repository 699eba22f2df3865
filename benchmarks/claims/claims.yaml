# What is said in print about ELECTRA and its rivals, and how each claim is judged. These rules were fixed before any of
# their studies ran. A contrast is a weighted sum of arms' figures, which the claim says is above a threshold: 0 unless
# given. Where a claim says "as good as", the threshold allows half a point or one. Where it says "breaks" or "cannot",
# it asks for five or more.
rtd-beats-mlm:
  statement: At equal size and FLOPs, replaced-token detection beats masked language modelling.
  statement_zh: 模型大小和计算量相同时，替换词检测优于掩码语言模型。
  published: "GLUE: 79.9 against 75.1 (small), 85.1 against 82.2 (base); Clark et al. 2020"
  study: rtd-beats-mlm
  contrasts:
    - {name: ELECTRA − BERT, terms: [{arm: electra}, {arm: bert, weight: -1}]}
quarter-compute:
  statement: ELECTRA reaches BERT's quality with a quarter of the compute.
  statement_zh: ELECTRA 只需四分之一的计算量就能达到 BERT 的水平。
  published: "GLUE, small: 77.7 at a quarter against BERT's 75.1; Clark et al. 2020"
  study: quarter-compute
  contrasts:
    - {name: ELECTRA at a quarter − BERT, above: -0.5, terms: [{arm: electra@1/4}, {arm: bert@1, weight: -1}]}
tenth-parameters:
  statement: A small ELECTRA comes near BERT-base with a tenth of the parameters.
  statement_zh: ELECTRA-small 只用十分之一的参数就能接近 BERT-base。
  published: "GLUE: 79.9 at 14M against 82.2 at 110M; Clark et al. 2020"
  study: published-checkpoints
  caveat: the threshold was set with the published scores in view
  contrasts:
    - {name: small − 95% of BERT-base, terms: [{arm: electra-small}, {arm: bert-base, weight: -0.95}]}
  from_tables:
    - {name: small − 95% of BERT-base, terms: [{arm: ELECTRA-small}, {arm: BERT-base, weight: -0.95}]}
chinese-parity:
  statement: In Chinese, ELECTRA is no better than a BERT of its size.
  statement_zh: 在中文上，ELECTRA 并不比同等大小的 BERT 更好。
  published: ahead on reading comprehension, level or behind on classification; Su Jianlin 2020
  study: published-checkpoints
  caveat: the rival is RoBERTa-wwm-ext, which had the same corpus, and the threshold was set with the published scores in view
  contrasts:
    - {name: RoBERTa − ELECTRA, above: -1, terms: [{arm: roberta-wwm-ext}, {arm: electra-base, weight: -1}]}
  from_tables:
    - {name: RoBERTa − ELECTRA, above: -1, terms: [{arm: RoBERTa-wwm-ext}, {arm: ELECTRA-base, weight: -1}]}
ner-weakness:
  statement: Against BERT, ELECTRA is weaker on NER than on classification.
  statement_zh: 与 BERT 相比，ELECTRA 在命名实体识别上的表现不如分类任务。
  published: no figure; practitioners' write-ups
  study: ner-weakness
  caveat: classification leaves out OCNLI, on which tiny models are near chance, so at the scale cpu it is TNEWS alone
  contrasts:  # tiny models are at chance on OCNLI, which would pull any lead towards 0
    - name: lead on classification − lead on NER
      terms:
        - {arm: electra, kinds: classification, without: ocnli_10k}
        - {arm: bert, kinds: classification, without: ocnli_10k, weight: -1}
        - {arm: electra, kinds: ner, weight: -1}
        - {arm: bert, kinds: ner}
all-tokens:
  statement: The gain comes from learning at every position, more than from avoiding [MASK].
  statement_zh: 收益主要来自在所有位置上学习，而不是避开 [MASK]。
  published: "GLUE: ELECTRA 85.0, All-Tokens MLM 84.3, Replace MLM 82.4, ELECTRA 15% 82.4, BERT 82.2; Clark et al. 2020"
  study: all-tokens
  caveat: FLOPs are equal, and at tiny's width All-Tokens MLM's output layer leaves it about half of BERT's tokens
  contrasts:
    - {name: ELECTRA − ELECTRA 15%, terms: [{arm: electra}, {arm: electra-15, weight: -1}]}
    - name: (All-Tokens − Replace) − (Replace − BERT)
      terms: [{arm: all-tokens-mlm}, {arm: replace-mlm, weight: -2}, {arm: bert}]
weight-sharing:
  statement: Sharing embeddings helps, and sharing everything adds little.
  statement_zh: 共享词向量有帮助，共享全部权重则收益很小。
  published: "GLUE: none 83.6, embeddings 84.3, everything 84.4; Clark et al. 2020"
  study: weight-sharing
  contrasts:
    - {name: embeddings − none, terms: [{arm: embeddings}, {arm: none, weight: -1}]}
    - {name: embeddings − everything, above: -0.5, terms: [{arm: embeddings}, {arm: everything, weight: -1}]}
generator-size:
  statement: A generator of a quarter to a half of the discriminator's width is best.
  statement_zh: 生成器的宽度取判别器的四分之一到二分之一时效果最好。
  published: a sweep on GLUE, with a unigram generator at the weak end; Clark et al. 2020
  study: generator-size
  contrasts:
    - name: a quarter and a half − full width
      terms: [{arm: quarter, weight: 0.5}, {arm: half, weight: 0.5}, {arm: full, weight: -1}]
    - name: a quarter and a half − unigram
      terms: [{arm: quarter, weight: 0.5}, {arm: half, weight: 0.5}, {arm: unigram, weight: -1}]
discriminator-collapse:
  statement: As the generator nears the data, the discriminator tends to a constant.
  statement_zh: 生成器越接近真实数据，判别器就越趋于常数。
  published: "theory: D = p / (p + q); Su Jianlin 2020"
  study: discriminator-collapse
  caveat: this tests the trend, and no generator here is near the data
  contrasts:
    - name: AUC against unigrams − against a full-width generator
      above: 5
      terms: [{arm: unigram, figure: heldout_auc}, {arm: full, figure: heldout_auc, weight: -1}]
    - name: AUC against a quarter-width − against a full-width generator
      terms: [{arm: quarter, figure: heldout_auc}, {arm: full, figure: heldout_auc, weight: -1}]
joint-training:
  statement: Joint training beats adversarial training, which beats two stages; all beat BERT.
  statement_zh: 联合训练优于对抗训练，对抗训练优于两阶段训练，三者都优于 BERT。
  published: the adversarial generator's MLM accuracy is 58% against 65%; Clark et al. 2020
  study: joint-training
  caveat: in a tiny run the adversarial generator stays at guessing by frequency
  contrasts:
    - {name: joint − adversarial, terms: [{arm: joint}, {arm: adversarial, weight: -1}]}
    - {name: adversarial − two stages, terms: [{arm: adversarial}, {arm: two-stage, weight: -1}]}
    - {name: two stages − BERT, terms: [{arm: two-stage}, {arm: bert, weight: -1}]}
training-memory:
  statement: An ELECTRA step costs more time and memory than BERT's.
  statement_zh: ELECTRA 每一步训练的耗时和内存都高于 BERT。
  published: about twice the compute with a generator of the same size; Clark et al. 2020
  study: costs
  caveat: the peak is for one row of 512, so most of it is weights and optimiser state
  contrasts:
    - {name: "base: step time ÷ BERT's", above: 1, terms: [{arm: electra-base, figure: step time ÷ BERT's}]}
    - {name: "base: peak memory ÷ BERT's", above: 1, terms: [{arm: electra-base, figure: peak memory ÷ BERT's}]}
weak-generator:
  statement: The generator is a poor MLM, so ELECTRA cannot serve for cloze or few-shot prompting.
  statement_zh: 生成器是个很弱的掩码语言模型，所以 ELECTRA 做不了完形填空和小样本提示学习。
  published: no figure; Su Jianlin 2020
  study: weak-generator
  caveat: a tiny discriminator's prompts do no better than the commonest label, so the second figure is a lead over chance
  contrasts:
    - name: "open cloze: BERT − generator"
      above: 5
      terms: [{arm: bert, figure: "cloze, open (mlm)"}, {arm: electra, figure: "cloze, open (mlm)", weight: -1}]
    - name: "16-shot: BERT − discriminator"
      above: 5
      terms:
        - {arm: bert, figure: "prompt, 16-shot (mlm)"}
        - {arm: electra, figure: "prompt, 16-shot (discriminator)", weight: -1}
synonym-brittleness:
  statement: ELECTRA breaks under synonym swaps in questions, where BERT holds.
  statement_zh: 把问题中的词换成同义词后，ELECTRA 会大幅退化，BERT 则不会。
  published: "SQuAD 2.0 to QADS: ELECTRA-large 88 to 22, BERT stays above 60; the QADS paper, through Su Jianlin"
  study: synonym-brittleness
  caveat: every seed has the same questions, so the interval leaves out their sampling; the swaps are mild, and a tiny BERT has little to lose on questions
  contrasts:
    - name: ELECTRA's drop − BERT's
      above: 5
      terms: [{arm: electra, figure: synonym drop on questions}, {arm: bert, figure: synonym drop on questions, weight: -1}]
mask-proposal:
  statement: Learning where to mask is a better use of a second network than replacing tokens.
  statement_zh: 用第二个网络学习遮盖哪些位置，比用它替换词更划算。
  published: no figure in the abstract; the Mask Proposal Network paper, through Su Jianlin
  study: mask-proposal
  contrasts:
    - {name: mask proposal − ELECTRA, terms: [{arm: mask-proposal}, {arm: electra, weight: -1}]}
albert-speed:
  statement: ALBERT predicts no faster than a BERT of its shape, and trains only a little faster.
  statement_zh: ALBERT 的推理速度不比同等结构的 BERT 快，训练也只快一点。
  published: "base: 10 to 20% faster in training, with a like saving in memory; Su Jianlin"
  study: costs
  caveat: the rule asks only that ALBERT is not much faster; the published 10 to 20% was not seen, and memory is not judged
  contrasts:
    - {name: "base: latency ÷ BERT's", above: 0.8, terms: [{arm: albert-base, figure: inference latency ÷ BERT's}]}
    - {name: "base: step time ÷ BERT's", above: 0.75, terms: [{arm: albert-base, figure: step time ÷ BERT's}]}
albert-quality:
  statement: Below xlarge, ALBERT is worse than a BERT of its shape, and un-sharing its layers at fine-tuning helps.
  statement_zh: 在 xlarge 以下，ALBERT 不如同等结构的 BERT；微调时解除层间共享会有帮助。
  published: "CLUE's tables, and Su Jianlin's own trials"
  study: albert-quality
  caveat: our start takes half of a tiny ALBERT's narrow table, so the study also has a BERT with that table
  contrasts:
    - {name: BERT − ALBERT, terms: [{arm: bert}, {arm: albert, weight: -1}]}
    - {name: un-shared − shared, terms: [{arm: albert-unshared}, {arm: albert, weight: -1}]}
xlnet-permutation:
  statement: Permutation language modelling beats masked language modelling.
  statement_zh: 排列语言模型优于掩码语言模型。
  published: it predicts the last sixth or seventh of an order, at a higher cost a step; Yang et al. 2019
  study: xlnet-permutation
  tiny_can_tell: false  # XLNet cannot start with local attention, which is most of what a tiny model knows
  caveat: that tiny BERT has barely learnt, and XLNet is level with one that starts with local attention
  contrasts:
    - {name: XLNet − BERT with the same start, terms: [{arm: xlnet}, {arm: bert-counted-start, weight: -1}]}
whole-word-masking:
  statement: Masking whole Chinese words beats masking characters.
  statement_zh: 全词掩码优于按字掩码。
  published: "BERT on CMRC 2018 dev: F1 84.0 to 84.7; Cui et al. Never published for ELECTRA"
  study: whole-word-masking
  contrasts:
    - {name: "ELECTRA: words − characters", terms: [{arm: words}, {arm: characters, weight: -1}]}
more-data:
  statement: More text helps at the same model size.
  statement_zh: 模型大小不变时，语料越多效果越好。
  published: "small, 20 GB to 180 GB: CMRC 2018 dev F1 80.8 to 82.7; Cui et al."
  study: more-data
  contrasts:
    - {name: fresh − seen nine times, terms: [{arm: fresh}, {arm: nine-passes, weight: -1}]}
in-domain:
  statement: Further pretraining on a task's own text helps ELECTRA.
  statement_zh: 在任务自身的文本上继续预训练对 ELECTRA 有帮助。
  published: no figure; an open question from practitioners
  study: in-domain
  contrasts:
    - {name: tasks' text − as much general text, terms: [{arm: task-text}, {arm: general-text, weight: -1}]}
