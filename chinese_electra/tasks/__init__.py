"""Labelled data: the kinds of task, the catalog, checks, metrics and baselines. Private."""
