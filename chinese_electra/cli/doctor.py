from typing import Annotated, Any

from typer import Option

from chinese_electra.cli import shared
from chinese_electra.common.log import format_bytes
from chinese_electra.common.machine import install_command

_HUB_STATES = {True: "answers", False: "no answer", None: "not tried"}
_DATA_STATES = {"present": "here", "downloadable": "downloaded when needed", "manual": "to fetch yourself"}


def command(
    hub: Annotated[bool, Option("--hub", help="Also ask whether the hub, or HF_ENDPOINT, answers.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Report the devices, precision, extras and task data that are here.

    Example: chinese-electra doctor --hub
    """
    from chinese_electra.workflows.doctor import doctor

    report = doctor(hub=hub)
    if as_json:
        shared.print_json(report)
        return
    for title, lines in _sections(report).items():
        for number, line in enumerate(lines):
            print(f"{'' if number else title:<10} {line}")


def _sections(report: dict[str, Any]) -> dict[str, list[str]]:
    hub = report["hub"]
    hub_state = "offline" if hub["offline"] else _HUB_STATES[hub.get("answers")]
    return {
        "Versions": [", ".join(f"{name} {version or 'missing'}" for name, version in report["versions"].items())],
        "Devices": [
            f"{device['name']}, {format_bytes(device['memory'])}"
            + (f", {device['cores']} cores" if "cores" in device else "")
            for device in report["devices"]
        ],
        "Precision": [f"auto is {report['precision']}"],
        "Extras": [
            f"{name}: {'installed' if has else install_command(name)}" for name, has in report["extras"].items()
        ],
        "Task data": [f"{_DATA_STATES[state]}: {', '.join(names)}" for state, names in report["data"].items() if names],
        "Hub": [f"{hub['endpoint']}: {hub_state}; {'a' if hub['token'] else 'no'} token"],
        "Problems": report["problems"] or ["none found"],
    }
