"""Wait out a server that is busy or briefly down: an HTTP 429 or 5xx. Any other failure is reported at once."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.error import HTTPError

from chinese_electra.common.progress import format_duration, say

Result = TypeVar("Result")

MOST_ATTEMPTS = 6
FIRST_WAIT_SECONDS = 1.0
"""Where the server names no time. Each further wait is twice as long."""
LONGEST_TOTAL_SECONDS = 660
"""Two of the hub's rate-limit windows, which last five minutes."""


def with_retries(request: Callable[[], Result], server: str = "The hub") -> Result:
    """Call `request`, which must be safe to repeat. If the server stays busy, its last error is raised."""
    import tenacity
    from huggingface_hub.utils import parse_ratelimit_headers

    def wait(state: Any) -> float:
        _, headers = _busy_answer(state.outcome.exception())
        backoff = tenacity.wait_exponential(FIRST_WAIT_SECONDS)(state)
        if (quota := parse_ratelimit_headers(headers)) and not quota.remaining:
            return max(quota.reset_in_seconds, backoff)
        asked = headers.get("Retry-After", "")
        return max(int(asked), backoff) if asked.isdecimal() else backoff

    def announce(state: Any) -> None:
        status, _ = _busy_answer(state.outcome.exception())
        say(f"{server} answered HTTP {status}. Trying again in {format_duration(state.upcoming_sleep)}.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _busy_answer(error)[0] is not None),
        wait=wait,
        stop=tenacity.stop_after_attempt(MOST_ATTEMPTS) | tenacity.stop_before_delay(LONGEST_TOTAL_SECONDS),
        before_sleep=announce,
        reraise=True,
    )(request)


def _busy_answer(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The status and headers of the 429 or 5xx behind an error, which libraries often wrap in one of their own."""
    while error is not None:
        answer: Any = error if isinstance(error, HTTPError) else getattr(error, "response", None)
        status = getattr(answer, "status_code", None) or getattr(answer, "code", 0)
        if status == 429 or 500 <= status < 600:
            return status, answer.headers
        error = error.__cause__
    return None, {}
