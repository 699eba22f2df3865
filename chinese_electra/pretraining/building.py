"""Moved to `objectives.registry`."""

from chinese_electra.objectives.registry import build_objective

__all__ = ["build_objective"]
