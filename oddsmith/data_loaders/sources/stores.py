"""File stores: a local directory, or a repository on the Hugging Face Hub."""

import re
from abc import ABC, abstractmethod
from fnmatch import translate
from functools import cached_property
from pathlib import Path, PurePosixPath

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import is_hidden, list_visible
from oddsmith.data_loaders.sources import hub_download
from oddsmith.data_loaders.sources.hub_listing import Listing, discard_listing, get_listing


class Store(ABC):
    """A tree of files.

    Attributes:
        location: The `source` argument of `load` that refers to it.
        local_directory: The directory of all its files, or None if they are remote.
    """

    location: str
    local_directory: Path | None = None

    @property
    @abstractmethod
    def name(self) -> str:
        """The name in reports."""

    @abstractmethod
    def has_files(self, pattern: str) -> bool:
        """Return whether any file matches the glob `pattern`."""

    @abstractmethod
    def fetch(self, patterns: list[str]) -> Path:
        """Download any missing files that match `patterns`, and return their root directory."""

    @abstractmethod
    def validate_download_size(self, patterns: list[str], max_bytes: float, hint: str) -> None:
        """Raise, with `hint`, if the remote files that match `patterns` exceed `max_bytes`."""


class LocalDirectory(Store):
    def __init__(self, location: str) -> None:
        self.location = location
        self.local_directory: Path = Path(location).expanduser()

    @property
    def name(self) -> str:
        return self.local_directory.resolve().name

    def has_files(self, pattern: str) -> bool:
        return bool(list_visible(self.local_directory, pattern))

    def fetch(self, patterns: list[str]) -> Path:
        return self.local_directory

    def validate_download_size(self, patterns: list[str], max_bytes: float, hint: str) -> None:
        """Accept any size, because nothing is downloaded."""


class HubRepository(Store):
    """A data set on the Hub. Without a `revision`, it uses the latest commit at first access."""

    def __init__(self, repo: str, revision: str | None = None) -> None:
        self.location = repo
        self._revision = revision

    @property
    def name(self) -> str:
        return f"{self.location}@{(self._revision or self.listing.revision)[:7]}"

    @cached_property
    def listing(self) -> Listing:
        with hub_download.explain_errors(self.location):
            return get_listing(self.location, self._revision)

    def discard_listing(self) -> None:
        """Remove the cached listing, so that the next load requests it again."""
        discard_listing(self.location, self._revision)

    def has_files(self, pattern: str) -> bool:
        return bool(self._match_files([pattern]))

    def fetch(self, patterns: list[str]) -> Path:
        return hub_download.download(self.listing, self._match_files(patterns))

    def validate_download_size(self, patterns: list[str], max_bytes: float, hint: str) -> None:
        total_bytes = sum(self.listing.sizes[name] for name in self._match_files(patterns))
        if total_bytes > max_bytes:
            raise OddsmithError(
                f"This load would download {total_bytes / 1e9:.1f} GB of {self.location}; the limit is "
                f"{max_bytes / 1e9:g} GB.",
                hint,
            )

    def _match_files(self, patterns: list[str]) -> list[str]:
        matches = re.compile("|".join(map(translate, patterns))).fullmatch
        names = filter(matches, self.listing.sizes)
        return [name for name in names if not is_hidden(PurePosixPath(name))]
