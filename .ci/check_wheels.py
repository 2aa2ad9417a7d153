"""Fail unless every runtime dependency has a wheel for each platform that `rungraph record` supports."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

REQUIREMENTS = Path(__file__).parent.parent / "requirements.txt"
PYTHON_VERSIONS = ("3.15",)
SYSTEMS = {"linux": ("posix", "Linux"), "darwin": ("posix", "Darwin"), "win32": ("nt", "Windows")}


class WheelPlatform(NamedTuple):
    name: str
    system: str
    machine: str
    tags: list[str]
    """pip matches a Linux tag exactly, so older compatible tags are listed too."""


PLATFORMS = [
    *(
        WheelPlatform("musl", "linux", cpu, [f"musllinux_1_{minor}_{cpu}" for minor in (2, 1)])
        for cpu in ("x86_64", "aarch64")
    ),
    *(
        WheelPlatform(
            "glibc 2.28",
            "linux",
            cpu,
            [f"manylinux2014_{cpu}", *(f"manylinux_2_{minor}_{cpu}" for minor in range(5, 29))],
        )
        for cpu in ("x86_64", "aarch64")
    ),
    *(WheelPlatform("macOS", "darwin", cpu, [f"macosx_13_0_{cpu}"]) for cpu in ("arm64", "x86_64")),
    WheelPlatform("Windows", "win32", "AMD64", ["win_amd64"]),
]


def select_requirements(platform: WheelPlatform, python: str) -> list[str]:
    """Return the pins that apply to `platform`. pip evaluates markers for the host, regardless of `--platform`."""
    os_name, platform_system = SYSTEMS[platform.system]
    environment = {
        "os_name": os_name,
        "sys_platform": platform.system,
        "platform_system": platform_system,
        "platform_machine": platform.machine,
        "python_version": python,
        "python_full_version": f"{python}.0",
    }
    pins = map(Requirement, REQUIREMENTS.read_text().splitlines())
    return [f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(environment)]


def has_wheels(platform: WheelPlatform, python: str, directory: str) -> bool:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--no-deps"]
    options = [f"--dest={directory}", f"--python-version={python}", *(f"--platform={tag}" for tag in platform.tags)]
    succeeded = subprocess.run([*command, *options, *select_requirements(platform, python)]).returncode == 0
    status = "ok" if succeeded else "a wheel is missing"
    print(f"{platform.name} on {platform.machine}, Python {python}: {status}", flush=True)
    return succeeded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        results = [has_wheels(platform, python, directory) for platform in PLATFORMS for python in PYTHON_VERSIONS]
    sys.exit(not all(results))
