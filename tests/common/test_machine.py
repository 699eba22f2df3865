import pytest

from chinese_electra.common.machine import cpu_name


@pytest.mark.parametrize(
    ("called", "expected"),
    [
        ("AMD EPYC", "AMD EPYC (family 25 model 17)"),
        ("Intel(R) Xeon(R) CPU @ 2.20GHz", "Intel(R) Xeon(R) CPU @ 2.20GHz (family 25 model 17)"),
        ("AMD EPYC 9654 96-Core Processor", "AMD EPYC 9654 96-Core Processor"),
    ],
)
def test_a_processor_without_a_model_number_is_told_apart_by_its_family(tmp_path, called, expected):
    cpuinfo = tmp_path / "cpuinfo"
    cpuinfo.write_text(f"processor\t: 0\ncpu family\t: 25\nmodel\t\t: 17\nmodel name\t: {called}\n\n")
    assert cpu_name(cpuinfo) == expected
