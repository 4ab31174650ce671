"""Exhibits that render to an image: Vega-Lite charts, matplotlib figures and image files."""

import base64
import io
import json
import re
from abc import abstractmethod
from dataclasses import dataclass
from hashlib import sha256
from html import escape
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import polars as pl

from oddsmith._core.cache import get_or_compute_bytes
from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.files import write_atomically
from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.layers import Spec

IMAGE_SUFFIXES = (".pdf", ".svg", ".png")
MAX_IMAGE_BYTES = 20_000_000
# The JSON escape of a control character. Group 1 holds the escaped backslashes before it.
_CONTROL_CHARACTER_PATTERN = re.compile(r"(?<!\\)((?:\\\\)*)\\(?:u00[01][0-9a-f]|ufff[ef]|[bf])")
_TYPST_IMAGE_PAGE = (
    b'#set page(width: auto, height: auto, margin: 0pt, fill: none)\n#image("input", width: 12cm)'
)


@dataclass(frozen=True, eq=False, repr=False)
class ImageExhibit(Exhibit):
    """The base class of all figures. A notebook displays it as an image."""

    kind = "figure"

    @abstractmethod
    def render(self, suffix: str, *, with_title: bool = True) -> bytes:
        """Return the content of an image file whose `suffix` is ".png", ".svg" or ".pdf"."""

    @property
    def width_fraction(self) -> float:
        """The fraction of the page width that the image occupies."""
        return 0.75

    def to_interactive_spec(self) -> Spec | None:
        """Return a Vega-Lite specification with tooltips, or None for a static image."""
        return None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the image to a file.

        Args:
            path: The output file. Its suffix selects the format: .png, .svg or .pdf.
        """
        suffix = Path(path).suffix.lower()
        if suffix not in IMAGE_SUFFIXES:
            raise OddsmithError(
                f"Cannot save a figure as {suffix!r}.", "end the path with .png, .svg or .pdf."
            )
        content = self.render(suffix)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(content)

    def export_files(self, name: str) -> dict[str, bytes]:
        return {
            f"figures/{name}{suffix}": self.render(suffix, with_title=False)
            for suffix in IMAGE_SUFFIXES
        }

    def to_notebook_html(self) -> str:
        return self.render(".svg").decode()

    def to_embedded_html(self) -> str:
        """Return an `<img>` element with the PNG inlined as a data URL."""
        content = base64.b64encode(self.render(".png", with_title=False)).decode()
        return f'<img alt="{escape(self.title)}" src="data:image/png;base64,{content}">'

    def to_text(self) -> str:
        return ""

    def fit_to_slide(self) -> Self:
        return self

    def _repr_svg_(self) -> str:
        return self.to_notebook_html()


@dataclass(frozen=True, eq=False, repr=False)
class AltairChart(ImageExhibit):
    """A user-defined Altair chart, as its Vega-Lite specification."""

    spec: Spec

    def render(self, suffix: str, *, with_title: bool = True) -> bytes:
        return render_vega_lite(self.spec, suffix)


@dataclass(frozen=True, eq=False, repr=False)
class MatplotlibFigure(ImageExhibit):
    """A user-defined matplotlib figure."""

    figure: Any

    def render(self, suffix: str, *, with_title: bool = True) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=suffix[1:], dpi=200, bbox_inches="tight")
        return buffer.getvalue()


@dataclass(frozen=True, eq=False, repr=False)
class ImageFile(ImageExhibit):
    """A PNG, JPEG, GIF, WebP, SVG or PDF file. Typst converts it to each output format."""

    path: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open the image at `path`. Raise if it is missing, too large or undecodable."""
        if not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            raise OddsmithError(
                f"There is no image {path} of up to {MAX_IMAGE_BYTES // 10**6} MB.",
                "write its path relative to the Markdown file. Download an online image first.",
            )
        image = cls(path.stem, "", pl.DataFrame(), path)
        image.render(".pdf")
        return image

    def render(self, suffix: str, *, with_title: bool = True) -> bytes:
        content = self.path.read_bytes()

        def convert_image() -> bytes:
            import typst

            try:
                with TemporaryDirectory() as root:
                    Path(root, "input").write_bytes(content)
                    return typst.compile(_TYPST_IMAGE_PAGE, root=root, format=suffix[1:], ppi=300)  # type: ignore[call-overload]
            except typst.TypstError as error:
                raise OddsmithError(
                    f"Cannot read the image {self.path}: {summarize_error(error)}.",
                    "save it as a PNG, JPEG, SVG or PDF file.",
                ) from None

        key_parts = [sha256(content).hexdigest(), suffix, version("typst")]
        return get_or_compute_bytes(key_parts, convert_image)


def render_vega_lite(spec: Spec, suffix: str) -> bytes:
    """Render `spec` in the format of `suffix` (".png", ".svg" or ".pdf"), with a disk cache."""
    # SVG does not allow control characters, and the renderer aborts on one.
    spec_json = _CONTROL_CHARACTER_PATTERN.sub(r"\1 ", json.dumps(spec))

    def render_image() -> bytes:
        import vl_convert

        if suffix == ".svg":
            # A chart embeds its data, so the renderer may fetch no URL.
            return vl_convert.vegalite_to_svg(json.loads(spec_json), allowed_base_urls=[]).encode()
        svg = render_vega_lite(spec, ".svg").decode()
        if suffix == ".png":
            return vl_convert.svg_to_png(svg, scale=2)
        return vl_convert.svg_to_pdf(svg)

    return get_or_compute_bytes([spec_json, suffix, version("vl-convert-python")], render_image)
