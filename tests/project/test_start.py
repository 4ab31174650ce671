"""start.py, run with the real uv on a minimal project whose installation needs no network."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

import start

posix_only = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals or shell scripts")

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("oddsmith-1-py3-none-any.whl", wheel_directory)
    return "oddsmith-1-py3-none-any.whl"
"""
COMMAND = """
import os, sys, time

try:
    print(os.getcwd(), flush=True)
    time.sleep(60 if sys.argv[1] == "wait" else 0)
except KeyboardInterrupt:
    sys.exit(42)
sys.exit(int(sys.argv[1]))
"""


def write_wheel(directory, name, source):
    with ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
        wheel.writestr(f"{name}-1.dist-info/METADATA", metadata)
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        wheel.writestr(f"{name}-1.dist-info/WHEEL", tags)
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Return a checkout with a space in its path. The working directory is its parent."""
    directory = tmp_path / "my checkout"
    directory.mkdir()
    for name in ("start.py", ".python-version"):
        shutil.copy(start.ROOT / name, directory)
    (directory / "pyproject.toml").write_text(PYPROJECT)
    (directory / "backend.py").write_text(BACKEND)
    (directory / "constraints.txt").write_text("pip==1\n")
    (directory / "uv.toml").write_text('no-index = true\nfind-links = ["."]\n')
    write_wheel(directory, "oddsmith", COMMAND)
    write_wheel(directory, "pip", "")
    for executable in (sys.executable, start.get_uv()):
        monkeypatch.setenv("PATH", str(Path(executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return directory


def run_start(checkout, argument="0"):
    command = [sys.executable, checkout / "start.py", argument]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_start_preserves_working_directory_output_and_exit_code(checkout):
    process = run_start(checkout, "7")
    assert process.returncode == 7, process.stderr
    assert process.stdout == f"{Path.cwd()}\n"
    assert not (checkout / "uv.lock").exists()


def test_start_installs_again_only_after_pins_change(checkout):
    assert "Installing" in run_start(checkout).stderr
    assert run_start(checkout).stderr == ""
    (checkout / ".venv/user-file").touch()
    (checkout / "constraints.txt").write_text("pip==2\n")
    process = run_start(checkout)
    assert process.returncode == 1
    assert "Could not install the libraries" in process.stderr
    assert (checkout / ".venv/user-file").exists()


def test_start_replaces_incomplete_environment(checkout):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", checkout / ".venv"], check=True)
    (checkout / ".venv/partial-package").touch()
    assert run_start(checkout).returncode == 0
    assert not (checkout / ".venv/partial-package").exists()


@posix_only
def test_start_replaces_environment_of_other_python_version(checkout):
    run_start(checkout)
    python = checkout / ".venv/bin/python"
    python.unlink()
    python.write_text("#!/bin/sh\necho Python 3.11.7\n")
    python.chmod(0o755)
    process = run_start(checkout)
    assert "Replacing .venv" in process.stderr
    assert process.stdout == f"{Path.cwd()}\n"


def test_start_keeps_environment_if_python_is_unavailable(checkout):
    run_start(checkout)
    (checkout / ".python-version").write_text("3.99\n")
    process = run_start(checkout)
    assert process.returncode == 1
    assert "install Python 3.99 from python.org" in process.stderr
    assert (checkout / ".venv/installed").exists()


@posix_only
def test_start_delivers_interrupt_to_command(checkout):
    with subprocess.Popen(
        [sys.executable, checkout / "start.py", "wait"],
        stdout=subprocess.PIPE,
        # A shell's background job ignores SIGINT, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 42


@posix_only
@pytest.mark.parametrize(
    ("script", "is_accepted"),
    [("echo uv 0.10.0", True), ("echo uv 0.8.22", False), ("exit 127", False)],
)
def test_find_uv_rejects_old_or_failing_executable(tmp_path, monkeypatch, script, is_accepted):
    uv = tmp_path / "uv"
    uv.write_text(f"#!/bin/sh\n{script}\n")
    uv.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(start, "UV_DIRECTORY", tmp_path / "absent")
    assert start.find_uv() == (str(uv) if is_accepted else None)


@pytest.mark.parametrize(
    ("system", "machine", "expected_suffix"),
    [
        ("Windows", "ARM64", "-windows-x86_64-none"),
        ("Windows", "AMD64", "-windows-x86_64-none"),
        ("Darwin", "arm64", "-macos-aarch64-none"),
    ],
)
def test_get_python_request_names_build_that_uv_offers(system, machine, expected_suffix):
    options = ["--offline", "--only-downloads", "--all-platforms", "--all-arches"]
    request = start.get_python_request(system, machine)
    build = start.read_output([start.get_uv(), "python", "list", *options, request]).split()[0]
    assert build.startswith(f"cpython-{start.PYTHON_VERSION}.")
    assert build.endswith(expected_suffix)


def test_get_python_request_exits_on_intel_mac():
    with pytest.raises(SystemExit, match="Colab"):
        start.get_python_request("Darwin", "x86_64")
