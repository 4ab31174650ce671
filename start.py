"""Install oddsmith into .venv with uv, then run a command. Runs on Python 3.7 and later.

python start.py demo    any oddsmith command
python start.py test    the tests; further arguments go to pytest
python start.py docs    build the manual in site/; add --serve to read and search it in a browser
"""

import hashlib
import importlib.util
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
UV_DIRECTORY = ROOT / ".uv"
MIN_UV_VERSION = (0, 9)  # Earlier versions download a pre-release of Python 3.14.


def read_output(command: "list[str | Path]") -> str:
    """Return the standard output of `command`, or "" if it fails or cannot start."""
    try:
        return subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL).decode()
    except (OSError, subprocess.CalledProcessError):
        return ""


def run_step(command: "list[str | Path]", error_message: str) -> None:
    """Run `command` in the checkout, and exit with `error_message` if it fails."""
    # Standard output is reserved for the user's command, which may be piped.
    if subprocess.call(list(map(str, command)), cwd=str(ROOT), stdout=sys.stderr):
        sys.exit(error_message)


def find_uv() -> "str | None":
    """Return the first uv of at least MIN_UV_VERSION on PATH or in UV_DIRECTORY."""
    for search_path in (None, str(UV_DIRECTORY / "bin"), str(UV_DIRECTORY / "Scripts")):
        uv = shutil.which("uv", path=search_path)
        version = uv and re.match(r"uv (\d+)\.(\d+)", read_output([uv, "--version"]))
        if version and tuple(map(int, version.groups())) >= MIN_UV_VERSION:
            return uv
    return None


def get_uv() -> str:
    """Return the path of uv. If there is none, install it into UV_DIRECTORY first."""
    uv = find_uv()
    if uv:
        return uv
    print("Installing uv into .uv ...", file=sys.stderr)
    error_message = (
        "Could not install uv, which needs pip and a network connection.\n"
        "Hint: install pip (on Debian or Ubuntu: sudo apt install python3-pip) or uv\n"
        "(https://docs.astral.sh/uv/getting-started/installation/), then run this command again."
    )
    shutil.rmtree(str(UV_DIRECTORY), ignore_errors=True)
    if importlib.util.find_spec("pip"):
        # With --target, pip also accepts an externally managed Python (PEP 668).
        pip_install = [sys.executable, "-m", "pip", "install", "--target", UV_DIRECTORY]
    else:
        run_step([sys.executable, "-m", "venv", UV_DIRECTORY], error_message)
        pip_install = [UV_DIRECTORY / PYTHON.relative_to(ENVIRONMENT), "-m", "pip", "install"]
    # Only the wheel's executable is used, so its Requires-Python does not apply.
    options = ["--quiet", "--only-binary=:all:", "--ignore-requires-python"]
    run_step([*pip_install, *options, "uv"], error_message)
    return find_uv() or sys.exit(error_message)


def get_python_request(system: str, machine: str) -> str:
    """Return uv's --python value for a build that every dependency has a wheel for."""
    if system == "Windows":  # Windows on Arm emulates x86-64; some wheels have no ARM64 build.
        return f"cpython-{PYTHON_VERSION}-windows-x86_64-none"
    if system == "Darwin" and machine == "x86_64":
        sys.exit(
            "This Python is built for Intel Macs, for which numba has no current wheel.\n"
            "Hint: on a Mac with an M chip, install Python from python.org and use that.\n"
            "On an Intel Mac, use Google Colab: see docs/install.md."
        )
    if system == "Darwin":
        return f"cpython-{PYTHON_VERSION}-macos-aarch64-none"
    return PYTHON_VERSION


def is_environment_usable() -> bool:
    """Return whether .venv runs PYTHON_VERSION and has completed an installation."""
    has_version = read_output([PYTHON, "--version"]).startswith(f"Python {PYTHON_VERSION}.")
    return has_version and any(ENVIRONMENT.glob("installed*"))


def create_environment() -> None:
    """Create or replace .venv. uv removes the old one only after it has found an interpreter."""
    request = get_python_request(platform.system(), platform.machine())
    uv = get_uv()
    is_replacement = (ENVIRONMENT / "pyvenv.cfg").exists()
    action = "Replacing" if is_replacement else "Creating"
    print(f"{action} .venv, with Python {PYTHON_VERSION} ...", file=sys.stderr)
    mode = "--clear" if is_replacement else "--allow-existing"
    run_step(
        [uv, "venv", "--quiet", mode, "--python", request, ENVIRONMENT],
        f"Could not create .venv with Python {PYTHON_VERSION}; uv's message above has the cause.\n"
        f"Hint: if uv can neither find nor download it, install Python {PYTHON_VERSION} from "
        "python.org or with\nyour package manager, then run this command again. "
        "Other versions of Python can stay installed.",
    )


def install_project(extras: str) -> None:
    """Install the checkout and `extras`, such as "[dev]", unless .venv is up to date."""
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    # An editable install stores the checkout's path, so a moved checkout is installed again.
    digest = hashlib.sha256(b"".join([os.fsencode(ROOT), *inputs])).hexdigest().encode()
    marker = ENVIRONMENT / f"installed{extras}"
    if not is_environment_usable():
        create_environment()
    elif marker.exists() and marker.read_bytes() == digest:
        return
    uv = get_uv()
    print("Installing the libraries into .venv ...", file=sys.stderr)
    # Without pip in .venv, `pip install` after activation would modify another Python.
    requirements = ["--constraint", "constraints.txt", "--editable", f".{extras}", "pip"]
    run_step(
        [uv, "pip", "install", "--quiet", "--python", PYTHON, *requirements],
        "Could not install the libraries; uv's message above has the cause.\n"
        "Hint: check the network connection and the free disk space, then run this command again.",
    )
    marker.write_bytes(digest)


def run_module(arguments: "list[str]") -> None:
    """Run `python -m ARGUMENTS` in .venv, with this process's signals and exit code."""
    command = [str(PYTHON), "-m", *arguments]
    # uv installs no bytecode. Without a cache of it, each process would compile every library again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if os.name != "nt":
        os.execv(command[0], command)
    # On Windows, execv returns to the shell at once. The console sends Ctrl-C to the child too.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


def main(arguments: "list[str]") -> None:
    if arguments[:1] == ["test"]:
        install_project("[dev]")
        os.chdir(ROOT)
        run_module(["pytest", "-n", "2", "--dist", "worksteal", *arguments[1:]])
    elif arguments[:1] == ["docs"]:
        install_project("[docs]")
        os.chdir(ROOT)
        run_step([PYTHON, "docs/repository_links.py"], "Could not copy the manual's linked files.")
        action = ["serve", "--open"] if "--serve" in arguments else ["build", "--clean", "--strict"]
        run_module(["zensical", *action])
    else:
        install_project("")
        run_module(["oddsmith", *arguments])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
