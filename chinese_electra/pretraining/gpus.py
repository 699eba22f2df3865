"""GPUs by their quoted peaks, for MFU and for planning a run on GPUs that this machine does not have."""

import re
from dataclasses import dataclass

from chinese_electra.common.errors import UserError, require_choice


@dataclass(frozen=True)
class Gpu:
    name: str
    teraflops: float
    """Dense bf16 with fp32 accumulation: half of the figure that is advertised with sparsity."""
    gigabytes: float
    terabytes_per_second: float
    link_gigabytes_per_second: float
    """To the other GPUs of a node, in one direction: NVLink, or else PCIe."""


# The commonly quoted figures, not checked against NVIDIA's data sheets. The A800 and H800 are the A100 and H100 with a
# slower link. A name alone means the SXM card.
GPUS = (
    Gpu("H100 PCIe", 756, 80, 2.0, 64),
    Gpu("H100 NVL", 835, 94, 3.9, 64),
    Gpu("H100", 989, 80, 3.35, 450),
    Gpu("H200 NVL", 835, 141, 4.8, 64),
    Gpu("H200", 989, 141, 4.8, 450),
    Gpu("H800 PCIe", 756, 80, 2.0, 64),
    Gpu("H800", 989, 80, 3.35, 200),
    Gpu("H20", 148, 96, 4.0, 450),
    Gpu("A100 40GB", 312, 40, 1.555, 300),
    Gpu("A100", 312, 80, 2.039, 300),
    Gpu("A800", 312, 80, 2.039, 200),
    Gpu("RTX 4090", 165, 24, 1.008, 32),
)


def find_gpu(device_name: str) -> Gpu | None:
    """The first GPU whose words all occur in a name such as `NVIDIA A100-SXM4-40GB`. A MIG slice is none."""
    words = set(re.split(r"[\s-]+", device_name))
    return next((gpu for gpu in GPUS if words.issuperset(gpu.name.split()) and "MIG" not in words), None)


def parse_gpus(text: str) -> tuple[int, Gpu]:
    """Read `8xH100`, `4 x RTX 4090` or `A800`."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]|RTX", "", name.upper())

    counted = re.fullmatch(r"\s*(\d+)\s*[xX×*](.*)", text)
    count, name = (int(counted[1]), counted[2].strip()) if counted else (1, text)
    if count < 1:
        raise UserError(f"--plan-for {text}: give 1 or more GPUs, as in 8xH100.")
    found = next((gpu for gpu in GPUS if plain(gpu.name) == plain(name)), None)
    if found is None:
        require_choice("GPU", name, [gpu.name for gpu in GPUS])
    assert found
    return count, found
