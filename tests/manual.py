"""Run the code of a page of the manual. `python -m tests.manual` refreshes its output and images.

A `python` block is run, and a `text` block straight after it is what it prints. One with a title is
saved as that file. In a `console` block, each line with a `$` is run, and its output follows it.
Output that ends in a line of "…" is truncated there.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r'```(?P<kind>python|console)(?: title="(?P<file>.*?)")?\n(?P<code>.*?)```\n'
    r"(?P<output>\n```text\n.*?```\n)?",
    re.DOTALL,
)


def refresh_output(text):
    """Return the page with current output. Its code runs in the working directory."""
    namespace = {"__name__": "page"}

    def refresh_block(block):
        if block["kind"] == "console":
            commands = re.split(r"^\$ ", block["code"], flags=re.MULTILINE)[1:]
            return "```console\n" + "".join(map(_refresh_transcript, commands)) + "```\n"
        if block["file"]:
            Path(block["file"]).write_text(block["code"], encoding="utf-8")
            return block[0]
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            exec(block["code"], namespace)
        if not block["output"]:
            return block[0]
        return f"```python\n{block['code']}```\n\n```text\n{stdout.getvalue()}```\n"

    with contextlib.chdir("."):
        return BLOCK.sub(refresh_block, text)


def _refresh_transcript(transcript):
    command, *recorded_lines = transcript.splitlines()
    lines = _run_command(command).splitlines()
    if recorded_lines[-1:] == ["…"]:
        lines = [*lines[: len(recorded_lines) - 1], "…"]
    return "".join(f"{line}\n" for line in [f"$ {command}", *lines])


def _run_command(command):
    program, *arguments = shlex.split(command)
    if program == "cd":
        os.chdir(arguments[0])
        return ""
    launcher = {"python": [sys.executable], "oddsmith": [sys.executable, "-m", "oddsmith"]}[program]
    process = subprocess.run([*launcher, *arguments], capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    return process.stdout.replace(f"{Path.cwd()}{os.sep}", "")


def draw_slides(slides_path, pages=(5, 8, 11, 14), width=800, height=450, gap=8):
    """Draw four slides in one image, with Poppler's pdftoppm."""
    sheet = Image.new("RGB", (2 * width + 3 * gap, 2 * height + 3 * gap), "lightgrey")
    for index, page in enumerate(pages):
        command = f"pdftoppm -png -singlefile -f {page} -scale-to {width}".split()
        slide = Image.open(io.BytesIO(subprocess.check_output([*command, slides_path])))
        row, column = divmod(index, 2)
        sheet.paste(slide, (gap + column * (width + gap), gap + row * (height + gap)))
    sheet.save(ROOT / "docs/images/slides.png")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            page.write_text(refresh_output(page.read_text(encoding="utf-8")), encoding="utf-8")
            for image in Path(directory).glob("our-project/*.png"):
                shutil.copy(image, ROOT / "docs/images")
            if page.name == "tutorial.md":
                draw_slides(Path(directory, "our-project/report/slides.pdf"))
