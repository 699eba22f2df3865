"""From raw text to the stored token stream. Private.

`prepare` is the entry point. It turns a recipe (`recipes`) into a `plan`, and runs the `stages`, which use `cleaning`
and `dedup`. `shards` is the stored format that pretraining reads, and `inspect` describes it.
"""
