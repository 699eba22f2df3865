description: 180 GB of public text. It has the size of the corpus behind the published "180g" models, which is private.
budget_gb: 180
heldout_share: 0.0002
cleaning:
  mask_personal_data: true
# The weights are a judgement, not a measured optimum: edited text is seen more often than its size alone would give.
# Sizes are approximate, and only --dry-run uses them. Check each licence on the source's own page.
# Of two copies of a document the earlier is kept, so the better sources come first.
sources:
  wikipedia:
    input: hf://datasets/wikimedia/wikipedia/20231101.zh/train-*.parquet
    text_field: text
    budget_share: 0.016
    weight: 5
    licence: CC BY-SA 3.0 and GFDL
    text_gb: 2.7
    download_gb: 1.7
  news:
    # MNBVC has only a loading script, which `datasets` no longer runs, so its files are read directly.
    input: hf://datasets/liwu/MNBVC/news/20230196/*.jsonl.gz
    text_field: 段落.内容
    budget_share: 0.014
    weight: 2
    licence: MIT; the project does not clear the copyright of what it collects
  educational:
    input: hf://datasets/opencsg/Fineweb-Edu-Chinese-V2.1/4_5/*.parquet
    text_field: text
    budget_share: 0.3
    weight: 32
    licence: Apache-2.0; its makers ask for permission for commercial use
  skypile:
    input: hf://datasets/Skywork/SkyPile-150B/data/*_zh_head_*.jsonl
    text_field: text
    budget_share: 0.3
    weight: 28
    licence: Skywork Community License, with Apache-2.0
  web:
    input: hf://datasets/HuggingFaceFW/fineweb-2/data/cmn_Hani/train/*.parquet
    text_field: text
    budget_share: 0.37
    weight: 33
    licence: ODC-By 1.0, and Common Crawl's terms of use
    text_gb: 2665
    download_gb: 1622
