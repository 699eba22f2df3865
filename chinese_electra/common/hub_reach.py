"""Find out in seconds that the Hugging Face hub is out of reach; its client would go on retrying for minutes."""

import re
import time
from functools import cache
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import model_path
from chinese_electra.common.progress import say

_PATIENCE_SECONDS = 8
_SILENCE_REMEMBERED_SECONDS = 60
_silences: dict[str, tuple[float, Exception]] = {}


def require_hub(needed_for: str, remedy: str) -> None:
    from huggingface_hub import constants

    try:
        _knock(constants.ENDPOINT)
    except Exception as error:  # offline mode, or any error of whichever HTTP library the client uses
        advice = "HF_HUB_OFFLINE is set." if constants.HF_HUB_OFFLINE else "HF_ENDPOINT selects a mirror."
        raise UserError(
            f"The hub at {shown_endpoint()} cannot be reached ({type(error).__name__}), and it is needed for "
            f"{needed_for}. {remedy} {advice}"
        ) from error


def _knock(endpoint: str) -> None:
    """Any answer will do. A hub that has just kept us waiting is not waited for again, once for each model."""
    from huggingface_hub import get_session

    asked = time.monotonic()
    if (silence := _silences.get(endpoint)) and asked < silence[0]:
        raise silence[1]
    try:
        get_session().head(endpoint, timeout=_PATIENCE_SECONDS)
    except Exception as error:
        if (now := time.monotonic()) - asked > _PATIENCE_SECONDS / 2:
            _silences[endpoint] = now + _SILENCE_REMEMBERED_SECONDS, error
        raise


def shown_endpoint() -> str:
    """A private mirror's address may hold a user name and a password."""
    from huggingface_hub import constants

    return re.sub(r"(?<=//)[^/]*@", "", constants.ENDPOINT)


def could_be_hub_name(name: str | Path) -> bool:
    """Anything else that is not on disk is a mistyped path, and is not worth a request."""
    return isinstance(name, str) and not name.startswith((".", "/", "~")) and name.count("/") <= 1


def is_on_hub(model: str | Path) -> bool:
    """Of a model that has just been loaded: whether its name may be published."""
    return could_be_hub_name(model) and not model_path(model).exists()


def generator_beside(repository: str) -> str:
    """Where a discriminator's generator is on the hub: as the published pairs are named, or as `--push` names it."""
    owner, slash, name = repository.rpartition("/")
    before, found, after = name.rpartition("discriminator")
    return owner + slash + (f"{before}generator{after}" if found else f"{name}-generator")


@cache
def model_source(model: str, remedy: str) -> str:
    """The hub's name if the hub answers, and else the cached copy's folder: the loaders would wait for the hub."""
    from huggingface_hub import try_to_load_from_cache

    try:
        require_hub(model, remedy)
    except UserError:
        if not isinstance(config := try_to_load_from_cache(model, "config.json"), str):
            raise
        say(f"The hub is out of reach. Using the cached copy of {model}.")
        return str(Path(config).parent)
    return model
