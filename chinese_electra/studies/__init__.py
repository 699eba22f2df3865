"""Controlled comparisons of ways to pretrain, and the ledger of claims that they settle. Private."""
