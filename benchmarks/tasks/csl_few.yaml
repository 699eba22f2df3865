description: FewCLUE's cut of CSL, whether all of the keywords given with an abstract are its own, from 160 examples.
description_zh: CSL 的 FewCLUE 小样本版：根据论文摘要，判断所给的关键词是否全部为真实关键词，训练集只有 160 条。
kind: classification
version: 1
adapt_to_data: false
reduced: true
files:
  train: csl/train_few_all.json
  dev: csl/dev_few_all.json
  test: csl/test_public.json
rows: {train: 160, dev: 160, test: 2838}
columns: {text: keyword, pair: abst, label: label}
join: {keyword: " "}
labels: ["0", "1"]
choose_on_dev: false  # every abstract of dev is also in test
settings:
  all: {max_length: 256, epochs: 5}
  bert-base: {learning_rate: 1.0e-5, batch_size: 4, bias_correction: false}  # CLUE's for the full set
source: https://github.com/CLUEbenchmark/FewCLUE (datasets/csl)
licence: none stated
credit: CLUE; FewCLUE's splits (Xu et al. 2021)
downloads:
  csl/train_few_all.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/FewCLUE/62a02c6f31cf32814cfe522f78ef088228840f8d/datasets/csl/train_few_all.json
    sha256: ca744c85e39b933b2639fc1f5c197fa9b4aeddf1edd6c3ed3a49b8b5262d06f1
  csl/dev_few_all.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/FewCLUE/62a02c6f31cf32814cfe522f78ef088228840f8d/datasets/csl/dev_few_all.json
    sha256: 421b0f967e1ef844a15b40b0e07cb9aaa05a66f3b0f4bb2b990648450f5cb6dc
  csl/test_public.json:
    url: https://raw.githubusercontent.com/CLUEbenchmark/FewCLUE/62a02c6f31cf32814cfe522f78ef088228840f8d/datasets/csl/test_public.json
    sha256: 93735cf195424d0104647866f56414b6f8c581613ee532893d84cd36e385289f
