"""Write pre-segmented Chinese as people write it: without spaces, and with full-width punctuation."""

_FULL_WIDTH = dict(zip(",.?!:;()", "，。？！：；（）", strict=True))


def unsegment(text: str) -> str:
    """A space stays between two Latin words or numbers, and a mark within a number, as in 3 , 000, stays ASCII."""
    words = text.split()
    pieces = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in _FULL_WIDTH and not (before[-1:].isdigit() and after[:1].isdigit()):
            word = _FULL_WIDTH[word]
        joint = before[-1:] + word[0]
        pieces.append(f" {word}" if before and joint.isascii() and joint.isalnum() else word)
    return "".join(pieces)
