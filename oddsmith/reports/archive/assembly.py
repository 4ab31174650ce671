"""Collect the members of the zip, and scan them for secrets before anything is written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project
from oddsmith._core.serialization import read_text
from oddsmith.reports.archive.readme import render_readme
from oddsmith.reports.archive.saved_sources import label_edited_sources, select_saved_sources
from oddsmith.reports.archive.secret_scan import check_for_secrets
from oddsmith.reports.archive.selection import (
    GIT_IGNORED,
    FileSelection,
    find_private_files,
    select_files,
)
from oddsmith.reports.archive.wheel import WHEEL_NAME, build_wheel
from oddsmith.reports.archive.writer import Archive
from oddsmith.reports.document.bibtex import extract_entries
from oddsmith.reports.document.nodes import Document, to_plain_text
from oddsmith.results.run_record import RunRecord
from oddsmith.results.storage import serialize_rerun_files


def assemble_archive(
    runs: Sequence[tuple[str, RunRecord]],
    documents: Sequence[Document],
    *,
    document_inputs: Iterable[Path],
    edited_documents: Iterable[Path],
    include: Iterable[str],
    project: Project,
    output_directory: Path,
) -> Archive:
    """Return the zip's members, or raise an error if one may contain a secret.

    Args:
        runs: The name and the result of each run.
        documents: The report, then the slides if they are built.
        document_inputs: Files that the front matter names, such as a PowerPoint template.
        edited_documents: The files that the user added or edited in `output_directory`.
        include: Paths or glob patterns of further files, relative to the project root.
        project: The user's project.
        output_directory: The report's directory.
    """
    root = project.root
    output_directory = output_directory.resolve()
    results = [result for _, result in runs]
    selection = select_files(results, project, include, output_directory)
    texts, private_texts = _read_texts(documents, document_inputs, root, output_directory)
    sources = select_saved_sources(results, root)

    code = {project.format_path(file): _read_file(file) for file in selection.files}
    if project.is_declared:
        project_texts = (file for file in texts if root in file.parents)
        code = {project.format_path(file): texts[file] for file in project_texts} | code
    else:
        code |= {path: text.encode() for path, text in sources.items()}
    edited = {file.resolve(): _read_file(file) for file in edited_documents}
    scanned = code | {project.format_path(file): data for file, data in (texts | edited).items()}

    directories: dict[str, RunRecord] = {}
    packed_runs: dict[str, dict[str, str]] = {}
    for number, (name, result) in enumerate(runs, start=1):
        directory = f"runs/{number}-" + re.sub(r"[^\w.-]+", "-", name)
        directories[directory] = result
        if result.sources.keys() <= sources.keys():
            packed_runs[directory] = serialize_rerun_files(result)
            # A setting of a strategy or a source can be a key.
            scanned[f"{name}/summary.json"] = packed_runs[directory]["summary.json"].encode()
        # The appendix of the R Markdown has these, even if the run is not packed.
        run_sources = {path: text for path, text in result.sources.items() if path in sources}
        scanned |= label_edited_sources(run_sources, code, f"{name}/source")
    check_for_secrets(code | scanned)

    missing_inputs = list(map(project.format_path, selection.missing_inputs))
    title = to_plain_text(documents[0].cover.title)
    readme = render_readme(title, directories, sources, code, missing_inputs)
    rerun_files = {"README.md": readme.encode(), WHEEL_NAME: build_wheel()}
    for directory, files in packed_runs.items():
        rerun_files |= {f"{directory}/{path}": text.encode() for path, text in files.items()}
    text_directory = documents[0].files[0].resolve().parent
    private_sources = {
        root / path for result in results for path in result.sources.keys() - sources
    }
    required = dict.fromkeys(private_sources, GIT_IGNORED) | private_texts
    return Archive(
        documents={file.name: content for file, content in edited.items()}
        | {_format_text_path(file, text_directory): content for file, content in texts.items()},
        code=code,
        rerun_files=rerun_files,
        excluded=_summarize_exclusions(selection, required, [*texts, *selection.files], project),
        notices=_create_notices(required, missing_inputs, project),
    )


def _read_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise OddsmithError(
            f"Cannot read {file} for the zip: {error.strerror}.",
            "check its permissions, or add it to .gitignore.",
        ) from error


def _read_texts(
    documents: Sequence[Document], other_files: Iterable[Path], root: Path, output_directory: Path
) -> tuple[dict[Path, bytes], dict[Path, str]]:
    """Return the content of each input of the documents, and the reason for each private one."""
    files = [*(file for document in documents for file in document.files), *other_files]
    contents = {file.resolve(): _read_file(file) for file in files}
    cited_keys: dict[Path, list[str]] = defaultdict(list)
    for document in documents:
        if document.bibliography_file is not None:
            cited_keys[document.bibliography_file.resolve()] += document.cited_keys
    for file, keys in cited_keys.items():
        contents[file] = extract_entries(read_text(file), keys).encode()
    # Projects ignore their output directory, and every file that the user puts there is for the zip.
    private = {
        file: reason
        for file, reason in find_private_files(contents, root).items()
        if reason != GIT_IGNORED or output_directory not in file.parents
    }
    return {file: data for file, data in contents.items() if file not in private}, private


def _format_text_path(file: Path, text_directory: Path) -> str:
    is_inside = text_directory in file.parents
    return f"text/{file.relative_to(text_directory).as_posix() if is_inside else file.name}"


def _summarize_exclusions(
    selection: FileSelection, required: dict[Path, str], packed: list[Path], project: Project
) -> dict[str, str]:
    """Return the reason for each path. A directory of which nothing is packed has one entry."""
    reasons = selection.unused | required | selection.excluded
    used_paths = {path for file in (*packed, project.root / "_") for path in (file, *file.parents)}
    groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file, reason in reasons.items():
        if file not in used_paths:
            ancestors = (*file.parents[::-1], file)
            inputs = [path for path in ancestors if path in selection.missing_inputs]
            top = next(path for path in (*inputs, *ancestors) if path not in used_paths)
            groups[top, reason].append(file)
    summary = {}
    for (top, reason), files in groups.items():
        if len(files) > 3:
            summary[f"{project.format_path(top)}/ ({len(files):,} files)"] = reason
        else:
            summary |= dict.fromkeys(map(project.format_path, files), reason)
    return summary


def _create_notices(
    required: dict[Path, str], missing_inputs: list[str], project: Project
) -> list[str]:
    notices = [
        f"The zip is missing {project.format_path(file)}: {reason}. Without it, the zip's reader cannot "
        "repeat the run or rebuild the document that uses it."
        for file, reason in sorted(required.items())
    ]
    if missing_inputs:
        notices.append(
            f"The zip is missing data that the runs read: {', '.join(missing_inputs)}. To rerun them, "
            "its reader needs that too. contents.txt gives the reasons."
        )
    return notices
