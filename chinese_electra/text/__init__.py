"""The vocabulary and tokenizer, word segmenters, and normal forms of text. Private."""
