"""List the files of one commit of a Hub data set, check that none is missing, and cache them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import get_cache_directory
from oddsmith._core.serialization import Record, compute_digest, write_json

TIMEOUT_SECONDS = 20
MAX_SHARD_PROBES = 10
_SHARD_NAME = re.compile(r"(?P<prefix>.*\D)(?P<index>\d+)(?P<suffix>-of-(?P<count>\d+)\D.*)")


class Listing(Record):
    """The size of each file in one revision of a data set."""

    # Required, so that a listing without it, which may be truncated, fails validation.
    format_version: Literal[1]
    repo: str
    revision: str
    sizes: dict[str, int]


def get_listing(repo: str, revision: str | None) -> Listing:
    """Return the files of `repo` at the commit `revision`, or at its latest commit if that is None.

    The listing is cached, because only it can show offline that a download is complete.
    """
    import httpx2
    from huggingface_hub import errors

    cache_path = _get_cache_path(repo, revision)
    cached = None
    with suppress(OSError, ValueError):
        cached = Listing.model_validate_json(cache_path.read_bytes())
    if cached is not None and revision is not None:  # A commit cannot change.
        return cached
    try:
        commit, sibling_names = _fetch_summary(repo, revision)
    except httpx2.TransportError, errors.OfflineModeIsEnabled:
        if cached is None:
            raise
        return cached
    if cached is not None and cached.revision == commit:
        return cached
    sizes, directories = _fetch_tree(repo, commit)
    listing = Listing(format_version=1, repo=repo, revision=commit, sizes=sizes)
    omitted_path = next(_find_omitted_paths(listing, directories, sibling_names), None)
    if omitted_path is not None:
        raise OddsmithError(
            f"The Hub's listing of {repo} is incomplete: its {len(sizes):,} files omit "
            f"{omitted_path}.",
            f"run again, or download it with `hf download {repo} --repo-type dataset "
            "--local-dir data` and name that directory.",
        )
    with suppress(OddsmithError):
        write_json(cache_path, listing.model_dump())
    return listing


def discard_listing(repo: str, revision: str | None) -> None:
    """Remove a cached listing, so that the next `get_listing` requests it again."""
    with suppress(OSError):
        _get_cache_path(repo, revision).unlink()


def _get_cache_path(repo: str, revision: str | None) -> Path:
    return get_cache_directory() / "listings" / f"{compute_digest(repo, revision)}.json"


def _fetch_summary(repo: str, revision: str | None) -> tuple[str, list[str]]:
    """Return the commit and the `siblings` of `repo`, which the Hub may truncate."""
    from huggingface_hub import constants, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers, http_backoff  # type: ignore[attr-defined]

    # This is the request of `dataset_info`, which does not retry a 429. A connection error is not
    # retried, so that an offline load fails or uses the cache at once.
    url = f"{constants.ENDPOINT}/api/datasets/{repo}/revision/{revision or 'main'}"
    response = http_backoff(
        "GET", url, headers=build_hf_headers(), timeout=TIMEOUT_SECONDS, retry_on_exceptions=()
    )
    hf_raise_for_status(response)
    summary = response.json()
    if "sha" not in summary:
        raise ValueError("The response names no commit.")
    return revision or summary["sha"], [file["rfilename"] for file in summary.get("siblings") or []]


def _fetch_tree(repo: str, commit: str) -> tuple[dict[str, int], list[str]]:
    """Return each file's size, and the directories. The client retries a 429 on any page."""
    from huggingface_hub import HfApi, RepoFile

    with _request_timeout():
        tree = HfApi().list_repo_tree(repo, recursive=True, revision=commit, repo_type="dataset")
        entries = list(tree)
    sizes = {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    return sizes, [entry.path for entry in entries if not isinstance(entry, RepoFile)]


@contextmanager
def _request_timeout() -> Iterator[None]:
    """Apply TIMEOUT_SECONDS to the client's requests: `list_repo_tree` would wait indefinitely."""
    import httpx2
    from huggingface_hub import get_session

    def set_timeout(request: Any) -> None:
        request.extensions["timeout"] = httpx2.Timeout(TIMEOUT_SECONDS).as_dict()

    hooks = get_session().event_hooks["request"]
    hooks.append(set_timeout)
    try:
        yield
    finally:
        hooks.remove(set_timeout)


def _find_omitted_paths(
    listing: Listing, directories: list[str], sibling_names: list[str]
) -> Iterator[str]:
    """Yield paths that exist on the Hub but not in `listing`."""
    from huggingface_hub import file_exists

    yield from (name for name in sibling_names if name not in listing.sizes)
    # Git stores no empty directory.
    parents = {path.rpartition("/")[0] for path in (*listing.sizes, *directories)}
    yield from (f"{directory}/*" for directory in directories if directory not in parents)
    # An owner may have uploaded only some shards, so a gap counts only if the Hub has the file.
    for name in islice(_find_missing_shards(listing.sizes), MAX_SHARD_PROBES):
        if file_exists(listing.repo, name, repo_type="dataset", revision=listing.revision):
            yield name


def _find_missing_shards(names: Collection[str]) -> Iterator[str]:
    """Yield two absent names for each incomplete series such as `train-00003-of-00147.parquet`.

    Indices start at 0 or 1, so at least one of the two belongs to the series.
    """
    series: defaultdict[tuple[str, str, int], list[str]] = defaultdict(list)
    for match in filter(None, map(_SHARD_NAME.fullmatch, names)):
        series[match["prefix"], match["suffix"], int(match["count"])].append(match["index"])
    for (prefix, suffix, shard_count), indices in series.items():
        if len(indices) < shard_count:
            width = min(map(len, indices))
            candidates = (f"{prefix}{index:0{width}}{suffix}" for index in range(shard_count + 1))
            yield from islice((name for name in candidates if name not in names), 2)
