"""The versions of the code that a trial's result depends on."""

import sys
from importlib.metadata import version

from oddsmith._core.cache import hash_package_source

NUMERIC_LIBRARIES = ("polars", "numpy", "scipy", "scikit-learn", "numba")


def get_code_versions() -> dict[str, str]:
    """Return the versions of Python, oddsmith and `NUMERIC_LIBRARIES` in this process."""
    return {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        # Two commits can have one version number.
        "oddsmith": f"{version('oddsmith')} (source hash {hash_package_source()[:12]})",
        **{name: version(name) for name in NUMERIC_LIBRARIES},
    }
