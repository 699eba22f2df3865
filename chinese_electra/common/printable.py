"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot move the cursor, recolour the screen or break a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def blank_unprintable(text: str) -> str:
    """As safe, with a space for each such character."""
    return "".join(character if character.isprintable() else " " for character in text)
