description: 20 GB of encyclopedia, educational and general web text.
budget_gb: 20
heldout_share: 0.001
cleaning:
  mask_personal_data: true
# The weights are a judgement, not a measured optimum: edited text is seen more often than its size alone would give.
# Sizes are approximate, and only --dry-run uses them. Check each licence on the source's own page.
sources:
  wikipedia:
    input: hf://datasets/wikimedia/wikipedia/20231101.zh/train-*.parquet
    text_field: text
    budget_share: 0.14
    weight: 20
    licence: CC BY-SA 3.0 and GFDL
    text_gb: 2.7
    download_gb: 1.7
  educational:
    input: hf://datasets/opencsg/Fineweb-Edu-Chinese-V2.1/4_5/*.parquet
    text_field: text
    budget_share: 0.36
    weight: 35
    licence: Apache-2.0; its makers ask for permission for commercial use
  web:
    input: hf://datasets/HuggingFaceFW/fineweb-2/data/cmn_Hani/train/*.parquet
    text_field: text
    budget_share: 0.5
    weight: 45
    licence: ODC-By 1.0, and Common Crawl's terms of use
    text_gb: 2665
    download_gb: 1622
