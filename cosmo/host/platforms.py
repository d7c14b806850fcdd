"""Where the pinned packages install. `make` runs this file before pip, with any Python, so it imports no package."""

import platform
import sys


def refusal(version: "tuple[int, ...]", system: str, machine: str) -> str:
    if not (3, 11) <= version[:2] <= (3, 14):  # Sail has no build for 3.15
        return "The kit needs Python 3.11 to 3.14. Name one, as in: make PYTHON=python3.11"
    if (system, machine) == ("Darwin", "x86_64"):
        return (
            "The kit does not install on Intel Macs, since PyTorch has no recent build for them. Use a Linux container "
            "(docs/teaching.md) or, on Apple silicon, a Python built for arm64."
        )
    return ""


if __name__ == "__main__":
    sys.exit(refusal(tuple(sys.version_info[:2]), platform.system(), platform.machine()) or 0)
