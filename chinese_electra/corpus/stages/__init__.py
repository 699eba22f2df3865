"""The stages of `prepare`, each a list of jobs that meet only at the files of a work folder.

chunking → cleaning → de-duplication → counting (for a built vocabulary) → encoding → packing

`corpus.prepare` puts them in order, `stage` remembers which are done, and `executors` decides where they run.
"""
