"""Builds the wheel with CMake, so that pip needs to fetch no build tool. See PEP 517."""

import base64
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

SOURCES = ["CMakeLists.txt", "pyproject.toml", "balancer", "bindings", "include", "node", "packaging", "transport"]


def _version() -> str:
    return str(re.findall(r'#define FLOWRING_VERSION "(.*)"', Path("include/flowring/base.h").read_text())[0])


def _metadata() -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    return (
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {_version()}\n"
        f"Summary: {project['description']}\nRequires-Python: {project['requires-python']}\n"
    )


def _build_package(build: Path) -> dict[str, bytes]:
    options = ["PROGRAM=OFF", "INSTALL=OFF", "JAVA=OFF", "PYTHON=ON"]
    subprocess.run(
        ["cmake", "-S", ".", "-B", str(build), f"-DPython3_EXECUTABLE={sys.executable}"]
        + [f"-DFLOWRING_{option}" for option in options],
        env={"CMAKE_BUILD_TYPE": "Release", **os.environ},
        check=True,
    )
    subprocess.run(["cmake", "--build", build, "--target", "flowring-python", f"-j{os.cpu_count() or 1}"], check=True)
    return {f"flowring/{path.name}": path.read_bytes() for path in sorted((build / "python/flowring").iterdir())}


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    tag = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    info = f"flowring-{_version()}.dist-info"
    with tempfile.TemporaryDirectory() as build:
        files = _build_package(Path(build))
    files[f"{info}/METADATA"] = _metadata().encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: flowring\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = [f"{path},{_digest(data)},{len(data)}\n" for path, data in files.items()] + [f"{info}/RECORD,,\n"]
    files[f"{info}/RECORD"] = "".join(record).encode()

    name = f"flowring-{_version()}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, data in files.items():
            wheel.writestr(path, data)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    top = f"flowring-{_version()}"
    with tarfile.open(Path(sdist_directory, f"{top}.tar.gz"), "w:gz") as archive:
        with tempfile.NamedTemporaryFile("w") as metadata:
            print(_metadata(), end="", file=metadata, flush=True)
            archive.add(metadata.name, f"{top}/PKG-INFO")
        for source in SOURCES:
            archive.add(source, f"{top}/{source}")
    return f"{top}.tar.gz"
