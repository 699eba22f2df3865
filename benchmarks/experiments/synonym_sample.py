"""Print a random sample of the sentences that the robustness probe rewords, to read whether their meaning holds.

python -m benchmarks.experiments.synonym_sample
"""

from random import Random

import rjieba

from chinese_electra.studies.probes.robustness import cilin_swaps, rewritten_field
from chinese_electra.tasks.catalog import load_task

if __name__ == "__main__":
    swaps = cilin_swaps()
    for name in ("cmrc2018", "ocnli_3k", "tnews"):
        texts = [rjieba.cut(getattr(each, rewritten_field(each))) for each in load_task(name).splits["dev"]]
        changed = [words for words in texts if swaps.keys() & set(words)]
        print(f"# {name}: {len(changed)} of {len(texts)} are reworded")
        for words in Random(0).sample(changed, 20):
            print("".join(f"[{word}→{swaps[word]}]" if word in swaps else word for word in words))
