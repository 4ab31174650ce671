"""Write the zip, and the list of its contents."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from oddsmith._core.files import list_visible

CONTENTS = "contents.txt"


@dataclass(frozen=True)
class Archive:
    """The members of the zip, except the generated documents, by their paths in it.

    Attributes:
        documents: The user's Markdown with its images, and the edited documents.
        code: The project's files.
        rerun_files: The README, the wheel, and each run's settings and source.
        excluded: The reason for each project path that is not packed.
        notices: Messages about excluded files that the runs or documents need.
    """

    documents: dict[str, bytes]
    code: dict[str, bytes]
    rerun_files: dict[str, bytes]
    excluded: dict[str, str]
    notices: list[str]

    def write(self, directory: Path, name: str) -> None:
        """Write the zip `name` in `directory`, with every file there, and list its contents."""
        generated = {
            file.relative_to(directory).as_posix(): file.read_bytes()
            for file in list_visible(directory, "**/*")
            if file.is_file()
        }
        contents = _format_sections(
            {
                "Made by oddsmith": [path for path in generated if "/" not in path],
                "Written or edited by the authors": self.documents,
                "Packed in code/": self.code,
                "To install and rerun": self.rerun_files,
            }
        )
        code = {f"code/{path}": content for path, content in self.code.items()}
        with ZipFile(directory / name, "w", ZIP_DEFLATED) as archive:
            for path, content in (generated | self.documents | self.rerun_files | code).items():
                archive.writestr(path, content)
            archive.writestr(CONTENTS, contents)
        # The names of excluded files are private, so only the copy beside the zip has them.
        reasons = [f"{path}: {reason}" for path, reason in sorted(self.excluded.items())]
        contents += _format_sections({"Not packed": reasons})
        (directory / CONTENTS).write_text(contents, encoding="utf-8")


def _format_sections(sections: Mapping[str, Collection[str]]) -> str:
    lines = []
    for title, items in sections.items():
        if items:
            lines += [f"{title}:", *(f"  {item}" for item in items)]
    return "".join(f"{line}\n" for line in lines)
