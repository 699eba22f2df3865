"""Prove a GPU in half an hour, offline: `python -m benchmarks.speed.gpu`. docs/gpu.md is its manual."""
