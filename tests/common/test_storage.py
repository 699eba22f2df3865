from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.storage import OutputFolder, RecordFormat, locked_folder

FINISHED = RecordFormat("corpus", "corpus.json", 1, "prepare")
UNFINISHED = RecordFormat("unfinished corpus", "unfinished.json", 1, "prepare")


def test_a_folder_with_other_contents_is_refused(tmp_path):
    (tmp_path / "unfinished.json.partial").touch()
    assert OutputFolder(tmp_path, FINISHED, UNFINISHED).earlier is None
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match=r"holds something else \(notes.txt\), and no corpus"):
        OutputFolder(tmp_path, FINISHED, UNFINISHED)
    UNFINISHED.write(tmp_path, {"step": 1})
    assert OutputFolder(tmp_path, FINISHED, UNFINISHED).earlier["step"] == 1


def test_only_one_of_two_commands_that_opened_a_folder_may_write_to_it(tmp_path):
    first, second = (OutputFolder(tmp_path / "out", FINISHED) for _ in range(2))
    assert not first.path.exists()
    with first.locked():
        with pytest.raises(UserError, match="is working in"), second.locked():
            pass
        FINISHED.write(first.path, {})
    with pytest.raises(UserError, match="has just written"), second.locked():
        pass


def test_a_waiting_lock_is_granted_when_the_holder_leaves(tmp_path, monkeypatch):
    events, is_waiting = [], Event()
    monkeypatch.setattr(logger, "info", lambda message: is_waiting.set())

    def wait():
        with locked_folder(tmp_path, wait=True):
            events.append("second")

    with ThreadPoolExecutor(1) as threads:
        with locked_folder(tmp_path):
            waiter = threads.submit(wait)
            assert is_waiting.wait(60)
            events.append("first")
        waiter.result()
    assert events == ["first", "second"]
