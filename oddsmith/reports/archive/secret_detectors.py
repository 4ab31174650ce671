"""Find credentials in text.

detect-secrets supplies the token formats of known services, and the password keywords. It misses
wallet keys, headers, URL parameters and most unquoted values, and cannot tell a market id from a
key. The rules here add those.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters import heuristic
from detect_secrets.plugins import keyword
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector

# Data is full of ids, so a random string in it counts only if its name or format is a credential's.
# Code quotes its strings, and a configuration file need not. In the output of code that handles
# credentials, every random string counts.
Syntax = Literal["data", "code", "config", "sensitive_output"]
CREDENTIAL_WORD = re.compile(
    r"passw|kennwort|(?<![a-z])(pwd?|pass|login|curl)(?![a-z])|secret(?!ar)|credential|mnemonic"
    r"|(api|private|access).?(key|token)",
    re.IGNORECASE,
)

# The rules here cover these, faster or in more forms. An IP address is no secret.
_DISABLED_PLUGINS = ("Artifactory", "BasicAuth", "Cloudant", "Ibm", "Softlayer", "IPPublic")
_EXTRA_FORMATS = {
    "API token": r"(?:hf_|sk-|github_pat_)(?:[a-z]+-)*[A-Za-z0-9_]{24,}[\w-]*",
    "Password in a URL": r"://[^\s:/@]+:([^\s/@{]+)@",
    "Seed phrase": r"(?i:mnemonic|seed|phrase)\W{1,20}((?:[a-z]{3,8} ){11,}[a-z]{3,8})",
    "Password": r"""[aA]uth(?:\s*=\s*)?\(\s*["'][^"']*["'],\s*["']([^"']+)""",
}
_NAMED_VALUE = re.compile(
    r"""
    (?P<keyword>key|token|secret|passw|passphrase|pwd|pk|auth|credential|signer|wallet|appid)
    (?P<suffix>[\w-]{0,30}) ["'\]]{0,2} [ \t]*
    (?: (?::\s*\w+\s*)?= | : | <- | \( | (?<=["']),[ ] )  # An assignment, a call or a default value.
    [\s(\["']{0,40} (?:(?:Bearer|Token|Basic)[ ])?
    (?P<value>[\w+/.~-]{12,}=*)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CREDENTIAL_CELL = re.compile(
    r"""(?:^|[,;\t|])[ "]*(\w*(?:password|api_?key|private_?key|secret|mnemonic))[ "]*(?=[,;\t|\r]|$)""",
    re.IGNORECASE | re.MULTILINE,
)
_PASSWORD = re.compile(r"(?<![\w./-])(?:[A-Za-z0-9!#$%&?@+]{8,}(?![\w(/-]|\.\w))")
_LONG_STRING = re.compile(r"[A-Za-z0-9]{24,}|\b[A-Z0-9]{16,23}\b")
_PUBLIC_ID_CONTEXT = re.compile(r"(docs|drive|research)\.google|sheet|subgraph|/public/", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ADDRESS_OR_TOKEN_ID = re.compile(r"0x[0-9a-fA-F]{40}|\d+")
# A condition id and a wallet's private key have the same format. Only the name tells them apart.
_HEX_32_BYTES = re.compile(r"0x[0-9a-fA-F]{64}")
_ID_NAME = re.compile(r"market|condition|event|question|token|(?<![a-z])ids?(?![a-z])", re.I)
_DIGEST_NAME = re.compile(r"revision|commit|sha\d*(?![a-z])|hash|git|@$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"(?i:your|changeme|xxx).*|[A-Z]+(_[A-Z]+)+|.*\s.*|(?i:none|true|false)"
    r"|=?\d+(\.\w+)+"  # The version in a requirement, such as detect-secrets==1.5.0.
)


class Detection(NamedTuple):
    """A likely credential: its character offset in the text, its value and its kind."""

    offset: int
    value: str
    kind: str


def detect_secrets(text: str, syntax: Syntax) -> Iterator[Detection]:
    """Yield each likely credential in `text`, without any network access. One may repeat."""
    detections = chain(_find_known_formats(text), _find_named_values(text))
    if syntax == "data":
        detections = chain(detections, _find_credential_cells(text))
    else:
        random_strings = _find_random_strings(text, allow_ids=syntax != "sensitive_output")
        detections = chain(detections, _find_passwords(text, syntax), random_strings)
    for detection in detections:
        value = detection.value
        if not (heuristic.is_templated_secret(value) or value.startswith("$")):
            yield detection


@cache
def _load_formats() -> list[tuple[str, re.Pattern[str]]]:
    formats = [(kind, re.compile(pattern)) for kind, pattern in _EXTRA_FORMATS.items()]
    plugins: Mapping[str, type[BasePlugin]] = get_mapping_from_secret_type_to_class()
    for kind, plugin_class in plugins.items():
        plugin = plugin_class()
        is_disabled = plugin_class.__name__.startswith(_DISABLED_PLUGINS)
        if isinstance(plugin, RegexBasedDetector) and not is_disabled:
            formats += [(kind, pattern) for pattern in plugin.denylist]
    return formats


def _find_known_formats(text: str) -> Iterator[Detection]:
    for kind, pattern in _load_formats():
        for match in pattern.finditer(text):
            start = match.start()
            starts_inside_word = start > 0 and text[start - 1 : start + 1].isalnum()
            # A password or a seed phrase is a group of its pattern. A token is the whole match.
            group = pattern.groups if kind in _EXTRA_FORMATS else 0
            if group or not starts_inside_word:
                yield Detection(match.start(group), match[group], kind)


def _find_named_values(text: str) -> Iterator[Detection]:
    for match in _NAMED_VALUE.finditer(text):
        value = match["value"]
        is_id = re.fullmatch(r"(?i)_?ids?", match["suffix"]) or _ADDRESS_OR_TOKEN_ID.fullmatch(
            value
        )
        if is_id or not _is_random(value):
            continue
        name = re.split(r"[^\w-]", text[max(match.start() - 30, 0) : match.end("keyword")])[-1]
        is_market_id = _HEX_32_BYTES.fullmatch(value) and _ID_NAME.search(name)
        if not is_market_id and name != "casa_token":  # Publishers add that to article links.
            yield Detection(match.start("value"), value, "Key or token")


def _find_credential_cells(text: str) -> Iterator[Detection]:
    """Yield each cell of a table, such as a column's header, that is the name of a credential."""
    if CREDENTIAL_WORD.search(text):
        for match in _CREDENTIAL_CELL.finditer(text):
            if match[1] != "Secret":  # As a word, it can be a title or an outcome.
                yield Detection(match.start(1), match[1], "Table of credentials")


def _find_passwords(text: str, syntax: Syntax) -> Iterator[Detection]:
    detector = keyword.KeywordDetector(
        keyword_exclude=r"secretar|_(file|path|slug|name|env)\W*[=:]"
    )
    patterns = keyword.CONFIG_DENYLIST_REGEX_TO_GROUP if syntax == "config" else None
    for line in re.finditer(r".+", text):
        for value in detector.analyze_string(line[0].rstrip(), patterns):
            if not _PLACEHOLDER.fullmatch(value):
                yield Detection(line.start(), value, "Password or key")
        if CREDENTIAL_WORD.search(line[0]) and not re.match(r"\s*(from|import) ", line[0]):
            for value in filter(_is_password_like, _PASSWORD.findall(line[0])):
                yield Detection(line.start(), value, "Password or key")
        if line[0].startswith("|"):  # A Markdown table.
            cells = _find_credential_cells(line[0])
            yield from (cell._replace(offset=line.start()) for cell in cells)


def _is_password_like(word: str) -> bool:
    """Return whether `word` has the mix of characters of Summer2026, or is a long run of capitals."""
    is_mixed = all(re.search(pattern, word) for pattern in ("[a-z]", "[0-9]", "[^a-z0-9]"))
    return (is_mixed and not word.startswith("0x")) or bool(re.fullmatch("[A-Z]{16,}", word))


def _find_random_strings(text: str, *, allow_ids: bool) -> Iterator[Detection]:
    for match in _LONG_STRING.finditer(text):
        value = match[0]
        preceding_text = text[max(match.start() - 80, 0) : match.start()]
        context = preceding_text.rpartition("\n")[2]
        if _HEX_32_BYTES.fullmatch(value):
            is_id = "Client(" not in context and "private key" not in preceding_text.lower()
        elif re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", value):
            is_id = bool(_ID_NAME.search(context) or _DIGEST_NAME.search(context))
        else:
            is_id = bool(_PUBLIC_ID_CONTEXT.search(context))
        if (
            _is_random(value)
            and not (is_id and allow_ids)
            and not _ADDRESS_OR_TOKEN_ID.fullmatch(value)
        ):
            yield Detection(match.start(), value, "Random string")


def _is_random(value: str) -> bool:
    """Return whether `value` looks generated, unlike a name such as volume_usd_30d or GradientBoosting."""
    for part in re.findall(r"[A-Za-z0-9]{12,}", value):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", part)
        is_long_alphanumeric = len(part) >= 16 and not (part.isalpha() or part.isdigit())
        has_two_cases = not (part.islower() or part.isupper())
        if len(part) < 3.5 * len(words) or (is_long_alphanumeric and not has_two_cases):
            return True
    return bool(_UUID.search(value))
