description: Chinese Wikipedia of November 2023, in its mix of Simplified and Traditional script.
cleaning:
  mask_personal_data: true
sources:
  wikipedia:
    input: hf://datasets/wikimedia/wikipedia/20231101.zh/train-*.parquet
    text_field: text
    licence: CC BY-SA 3.0 and GFDL
    text_gb: 2.7 # both sizes are approximate, and only --dry-run uses them
    download_gb: 1.7
