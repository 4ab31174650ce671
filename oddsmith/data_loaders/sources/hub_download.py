"""Download files from the Hugging Face Hub into the Hub client's cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith.data_loaders.sources.hub_listing import Listing

MAX_DOWNLOAD_BYTES = 10_000_000_000
DOWNLOAD_THREADS = 8
MIN_BYTES_FOR_PROGRESS_BAR = 50_000_000


def download(listing: Listing, names: list[str]) -> Path:
    """Download the files among `names` that are not cached, and return the snapshot directory."""
    from huggingface_hub import constants, get_session, hf_hub_download
    from huggingface_hub.file_download import repo_folder_name
    from huggingface_hub.utils.tqdm import hf_thread_map, tqdm

    repository = repo_folder_name(repo_id=listing.repo, repo_type="dataset")
    snapshot = Path(constants.HF_HUB_CACHE, repository, "snapshots", listing.revision)

    def is_complete(name: str) -> bool:
        file = snapshot / name
        return file.is_file() and listing.sizes[name] in (0, file.stat().st_size)

    def download_file(name: str) -> None:
        is_large = listing.sizes[name] >= MIN_BYTES_FOR_PROGRESS_BAR
        hf_hub_download(
            listing.repo,
            name,
            repo_type="dataset",
            revision=listing.revision,
            force_download=(snapshot / name).exists(),
            tqdm_class=None if is_large else partial(tqdm, disable=True),  # type: ignore[arg-type]
        )

    missing_names = [name for name in names if not is_complete(name)]
    if not missing_names:
        return snapshot
    with explain_errors(listing.repo), _without_xet():
        # Without a network this fails at once, where the download would retry for 23 seconds.
        get_session().head(constants.ENDPOINT, timeout=10)
        # `snapshot_download` would list the repository again, and cache that listing unchecked.
        hf_thread_map(
            download_file, missing_names, max_workers=DOWNLOAD_THREADS, desc="Fetching files"
        )
        if not all(map(is_complete, missing_names)):
            raise OSError("a downloaded file is incomplete")
    return snapshot


def list_downloaded_files() -> dict[str, dict[str, int]]:
    """Return the size in bytes of each cached file, by data set and path."""
    from huggingface_hub import errors, scan_cache_dir

    try:
        repos = [repo for repo in scan_cache_dir().repos if repo.repo_type == "dataset"]
    except errors.CacheNotFound:
        return {}
    return {
        repo.repo_id: {
            file.file_path.relative_to(revision.snapshot_path).as_posix(): file.size_on_disk
            for revision in repo.revisions
            for file in revision.files
        }
        for repo in repos
    }


@contextmanager
def _without_xet() -> Iterator[None]:
    """Disable Xet: a firewall may block its separate server, and its errors name no cause."""
    from huggingface_hub import constants

    was_disabled = constants.HF_HUB_DISABLE_XET
    constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = was_disabled


@contextmanager
def explain_errors(repo: str) -> Iterator[None]:
    """Convert the errors of requests for `repo` to an `OddsmithError`."""
    import httpx2
    from huggingface_hub import errors

    try:
        yield
    except OddsmithError:
        raise
    except errors.GatedRepoError as error:
        raise OddsmithError(
            f"{repo} is gated: its owner must grant you access.",
            "request access on its Hub page, then log in with `hf auth login`.",
        ) from error
    except errors.RevisionNotFoundError as error:
        raise OddsmithError(
            f"The Hub no longer has the revision of {repo} that oddsmith reads.",
            f"download the latest with `hf download {repo} --repo-type dataset --local-dir data`, "
            "and load that directory. Its data may differ.",
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise OddsmithError(
            f"{repo} is neither a local directory nor a Hub data set that you can access.",
            "check the spelling. For a private data set, log in with `hf auth login`.",
        ) from error
    except ValueError as error:
        raise OddsmithError(
            f"Cannot download {repo}: the response is not from the Hub, and may be a login page.",
            "open any page in a browser, log in to the network, and run again.",
        ) from error
    except (OSError, httpx2.HTTPError, errors.EntryNotFoundError) as error:
        raise OddsmithError(
            f"Cannot download {repo} from the Hugging Face Hub ({summarize_error(error)}).",
            "check the connection and run again: finished files are kept. To work offline, use "
            'a local directory or "simulated" as the source.',
        ) from error
