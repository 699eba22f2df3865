import socket

import pytest

from chinese_electra import UserError
from chinese_electra.common import hub


def test_a_silent_hub_is_waited_for_once_and_asked_again_later(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub, "_PING_TIMEOUT_SECONDS", 0.2)
        silent.setblocking(False)

        def connections_for_two_models(remembered_seconds):
            monkeypatch.setattr(hub, "_recent_timeouts", {})
            monkeypatch.setattr(hub, "_TIMEOUT_REMEMBERED_SECONDS", remembered_seconds)
            for model in ("first", "second"):
                with pytest.raises(UserError, match=f"needed for {model}"):
                    hub.require_hub(model, "")
            count = 0
            while True:
                try:
                    silent.accept()[0].close()
                except BlockingIOError:
                    return count
                count += 1

        assert (connections_for_two_models(60), connections_for_two_models(0)) == (1, 2)
