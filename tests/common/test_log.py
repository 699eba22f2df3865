import logging

from chinese_electra.common.log import NOTICE, logger, table_lines
from chinese_electra.common.pool import Worker, finished_workers, forward_log


def log_at_each_level():
    logger.info("100% done")
    logger.log(NOTICE, "Resuming")
    logger.warning("few labels")


def test_the_level_decides_the_prefix_and_what_is_shown(capsys):
    log_at_each_level()
    assert capsys.readouterr() == ("", "100% done\nResuming\nWarning: few labels\n")
    logging.getLogger("chinese_electra").setLevel(logging.WARNING)
    try:
        log_at_each_level()
        with Worker(1) as worker:
            assert worker.submit(logger.getEffectiveLevel).result() == logging.WARNING
    finally:
        logger.setLevel(logging.INFO)
    assert capsys.readouterr().err == "Warning: few labels\n"


def test_a_workers_log_is_forwarded_by_level(capsys):
    with Worker(1) as worker:
        worker.submit(forward_log, "bert", NOTICE)
        worker.submit(log_at_each_level).result()
        assert finished_workers([worker]) == [worker]
    assert capsys.readouterr().err == "  bert: Resuming\n  bert: Warning: few labels\n"


def test_a_table_aligns_chinese_and_shows_text_as_it_is():
    rows = [("source", "n", "note"), ("新闻", "1,200", "[red]\x1b[2J"), ("a", "3", "长" * 200)]
    assert table_lines(rows, right_aligned=[1]) == [
        "source      n  note",
        "新闻    1,200  [red]\\x1b[2J",
        "a           3  " + "长" * 200,
    ]
