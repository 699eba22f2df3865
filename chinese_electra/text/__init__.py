"""Decoding files, the vocabulary and tokenizer, word segmenters, typos and synonyms, and reaching the hub. Private."""
