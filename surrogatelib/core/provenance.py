"""What a result was made with."""

import platform
import re
from importlib import metadata
from pathlib import Path

from surrogatelib.core.executor import available_cores


def cpu_name() -> str:
    """The CPU's name, with its family and model where the system tells it."""
    name = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo.read_text(), re.MULTILINE))
        if "model name" in fields:
            numbers = f"family {fields.get('cpu family')}, model {fields.get('model')}"
            name = f"{fields['model name']} ({numbers})"
    return name


def hardware() -> str:
    """The CPU's name and the number of cores in use."""
    return f"{cpu_name()}, {available_cores()} cores"


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that shape our results."""
    found = {"python": platform.python_version()}
    for package in ("surrogatelib", "numpy", "torch", "onnxruntime", "numba", "iced-x86"):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found
