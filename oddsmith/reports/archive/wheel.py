"""Build a wheel of the installed oddsmith. It is in no package index, so the zip contains it."""

import base64
import hashlib
import io
from importlib.metadata import distribution
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import oddsmith

WHEEL_NAME = f"oddsmith-{oddsmith.__version__}-py3-none-any.whl"
_WHEEL_FORMAT = (
    "Wheel-Version: 1.0\nGenerator: oddsmith\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)


def build_wheel() -> bytes:
    """Return the content of a wheel of the installed package."""
    package = Path(oddsmith.__file__).parent
    installed = distribution("oddsmith")
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file()
        and not any(
            part == "__pycache__" or part.startswith(".")
            for part in path.relative_to(package).parts
        )
    }
    info = f"oddsmith-{oddsmith.__version__}.dist-info"
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL_FORMAT.encode()
    record = [
        f"{name},sha256={_compute_digest(content)},{len(content)}"
        for name, content in files.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()

    wheel = io.BytesIO()
    with ZipFile(wheel, "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return wheel.getvalue()


def _compute_digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
