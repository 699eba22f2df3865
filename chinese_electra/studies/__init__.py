"""Controlled comparisons of ways to pretrain, and the published claims that they test. Private."""
