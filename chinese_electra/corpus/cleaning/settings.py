"""The cleaning settings of a recipe or of `--set`."""

from dataclasses import dataclass
from typing import Literal

from chinese_electra.common.errors import UserError

# Below this the MinHash bands would miss most pairs that the setting asks for.
LOWEST_SIMILARITY = 0.6
BUILT_IN_ONLY = "built-in"


@dataclass(frozen=True)
class CleaningSettings:
    """Lengths count characters. A letter is a Han character, or a letter or digit of any script."""

    strip_markup: bool = True
    """Remove HTML, BBCode, Markdown and wikitext left inside the text, and decode HTML entities."""
    strip_boilerplate: bool = True
    """Remove lines of navigation, sharing buttons, copyright notices and editors' credits."""
    normalize_width: bool = False
    """Turn full-width letters and digits into ASCII. Chinese punctuation keeps its width."""
    script: Literal["keep", "simplified", "traditional"] = "keep"
    mask_personal_data: bool = False
    """Replace phone numbers, ID numbers and e-mail addresses."""

    min_characters: int = 1
    max_characters: int = 5_000_000
    min_chinese_share: float = 0.3
    """Han characters, out of those and foreign words. A term or command in a Chinese sentence is one word."""
    max_mojibake_share: float = 0.3
    """Garbled lines are cut, and a document with more than this share of them is dropped. 1 turns both off."""
    max_repeated_share: float = 0.7
    """Text that repeats earlier text of the same document."""
    drop_spam: bool = True

    remove_benchmark_overlap: Literal["built-in"] | bool = True
    """`built-in` does not look in $CHINESE_ELECTRA_DATA or the download cache, so every machine gives one corpus."""
    benchmarks: tuple[str, ...] = ()
    """Evaluation files, or folders to search for them. They add to the tasks that are found automatically."""

    deduplicate: Literal["near", "exact", "none"] = "near"
    """`near` removes exact duplicates too."""
    near_duplicate_similarity: float = 0.7
    """The Jaccard similarity of two documents' 5-grams of letters, from which the later one is dropped."""

    def __post_init__(self) -> None:
        for name in ("min_chinese_share", "max_mojibake_share", "max_repeated_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"{name} is a share, from 0 to 1; found {getattr(self, name)}.")
        if not LOWEST_SIMILARITY <= self.near_duplicate_similarity <= 1:
            raise UserError(
                f"near_duplicate_similarity should be from {LOWEST_SIMILARITY} to 1; "
                f"found {self.near_duplicate_similarity}."
            )
        if not 0 <= self.min_characters <= self.max_characters:
            raise UserError(
                f"min_characters should be from 0 to max_characters ({self.max_characters}); "
                f"found {self.min_characters}."
            )
