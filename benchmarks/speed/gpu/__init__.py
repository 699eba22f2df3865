"""Check a GPU in half an hour, offline: `python -m benchmarks.speed.gpu`. See docs/clusters.md#checking-a-gpu."""
