"""The errors that end a command without a traceback: a user's mistake, a signal, or a full disk."""

import errno
import os
from collections.abc import Collection
from difflib import get_close_matches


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
    """Matches the system's message, because libraries in Rust or C++ pass it on in errors of any type."""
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
    """Refuse a count below 1. None, for a flag that was not given, is accepted."""
    if value is not None and value < 1:
        raise UserError(f"{flag} should be 1 or more; found {value}.")
