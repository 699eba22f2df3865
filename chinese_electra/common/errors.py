"""Errors that are no fault of the program, and how users' text is made safe to show in them and elsewhere."""

import errno
import os
from collections.abc import Collection
from difflib import get_close_matches

# --- The ways that a command ends early without it being a fault in the program.


class UserError(Exception):
    """A mistake in a file, flag or setting. The message says where, what was found and what to do.

    The command line prints it without a traceback and exits 2.
    """


class Interrupted(KeyboardInterrupt):
    """A signal asked for a stop, and the work so far has been saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def is_disk_full(error: BaseException | None) -> bool:
    """By the system's own words, which libraries in Rust or C++ pass on in errors of any type."""
    signs = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
    while error is not None:
        if not isinstance(error, UserError) and any(sign in str(error) for sign in signs):
            return True
        error = error.__cause__ or error.__context__
    return False


def require_choice(what: str, found: object, choices: Collection[str]) -> None:
    """Refuse a name that is not among `choices`, suggesting the nearest."""
    if isinstance(found, str) and found in choices:
        return
    nearest = get_close_matches(str(found), list(choices), n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    raise UserError(f"Unknown {what} '{found}'.{hint} Choose from: {', '.join(choices)}.")


def require_positive(flag: str, value: int | None) -> None:
    """Refuse a count below 1. None stands for the default."""
    if value is not None and value < 1:
        raise UserError(f"{flag} should be 1 or more; found {value}.")


# --- Users' text, made safe to show.


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot move the cursor, recolour the screen or break a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def blank_unprintable(text: str) -> str:
    """As safe, with a space for each such character."""
    return "".join(character if character.isprintable() else " " for character in text)
