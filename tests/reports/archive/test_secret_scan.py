"""All credentials here are generated from a seed, and belong to no account."""

import json
import random
import string
import uuid

import pytest

from oddsmith import OddsmithError
from oddsmith.reports.archive.secret_scan import check_for_secrets

LEAKS = [
    ("config.yaml", "api_key: {token}"),
    ("config.yaml", "  key: {hex32}"),
    ("config.yaml", "password: {word}"),
    ("config.ini", "secret = {token}"),
    ("fetch.sh", "export POLY_API_KEY={uuid}"),
    ("fetch.sh", "export DB_PASSWORD={word}"),
    ("note.txt", "{token}"),
    ("README.md", "Our key is `{token}`."),
    ("kaggle.json", '{{"username": "a", "key": "{hex32}"}}'),
    ("log.csv", "2024-01-01,https://example.com/v1?apikey={hex32}"),
    ("fetch.R", 'token <- "{token}"'),
    ("fetch.R", 'password <- "{password}"'),
    ("fetch.sh", "curl -u anna:{password} https://example.com"),
    ("accounts.csv", "address;private_key"),
    ("settings.csv", "FRED_API_KEY,{hex32}"),
    ("config.json", '{{"services": {{"fred": "{hex32}"}}}}'),
    ("report.md", "<!-- WRDS login: anna, {password} -->"),
    ("notes.md", "| User | Password |"),
    ("a.py", 'create_engine("postgresql://anna:{password}@example.com")'),
    ("a.py", 'os.environ.get("DB_PASSWORD", "{password}")'),
    ("a.py", 'connect("user=anna password={password} dbname=x")'),
    ("a.py", 'PW = "{password}"'),
    ("a.py", 'ALPHA_VANTAGE = "{short}"'),
    ("a.py", 'TOKEN = "{token}"'),
    ("a.py", 'API_KEY: str = "{uuid}"'),
    ("a.py", 'os.environ["FRED_API_KEY"] = "{hex32}"'),
    ("a.py", 'key = os.getenv("POLY_KEY", "{uuid}")'),
    ("a.py", 'URL = "https://example.com/v1?series=a&apikey={short}"'),
    ("a.py", 'URL = "https://polygon.example.com/v2/{token}"'),
    ("a.py", 'URL = "postgresql://team:{word}@localhost"'),
    ("a.py", 'get(url, headers={{"Authorization": "Bearer {short}"}})'),
    ("a.py", 'get(url, auth=("team", "{word}"))'),
    ("a.py", 'password = "{word}"'),
    ("a.py", 'Fred("{hex32}")'),
    ("a.py", 'login("hf_' + "a" * 30 + '")'),
    ("a.py", 'ClobClient(host, key="0x{hex64}")'),
    ("a.py", 'ClobClient(host, "0x{hex64}")'),
    ("a.py", 'Account.from_key("0x{hex64}")'),
    ("a.py", 'PK = "0x{hex64}"'),
    ("a.py", 'WALLET = "{hex64}"'),
    ("a.py", 'mnemonic = "' + "apple river " * 6 + '"'),
    ("a.py", '"-----BEGIN {algorithm} PRIVATE KEY-----"'),
]
HARMLESS_LINES = [
    ("a.py", 'MARKETS = ["0x{hex64}"]'),
    ("a.py", 'market_key = "0x{hex64}"'),
    ("a.py", 'condition_id = "{hex64}"'),
    ("a.py", 'YES_TOKEN = "{token_id}"'),
    ("a.py", 'token_id = "0x{hex64}"'),
    ("a.py", 'wallet = "0x{hex40}"'),
    ("a.py", 'revision = "{hex40}"'),
    ("a.py", 'compare(["{hex16}"])'),
    ("a.py", 'api_key = os.environ["FRED_API_KEY"]'),
    ("a.py", 'API_KEY = "YOUR_API_KEY"'),
    ("a.py", 'password = input("password: ")'),
    ("a.py", 'url = f"postgresql://{{user}}:{{password}}@localhost"'),
    ("a.py", 'sort_key = "volume_usd_30d"'),
    ("a.py", 'secretary = "treasury"'),
    ("a.py", 'slug = "will-the-secretary-of-state-resign-by-march-31-2026"'),
    ("a.py", 'API_KEY_FILE = "secrets/fred.txt"'),
    ("a.py", 'URL = "https://docs.google.com/spreadsheets/d/{token}/edit"'),
    ("a.py", "session = OAuth2Session(secret, algorithm=Sha256Hash.name)"),
    ("a.bib", "@misc{{a,\n  url = {{https://example.com/a?casa_token={token}}},\n}}"),
    ("markets.csv", "Will the Secret Service director resign?,Secret,0x{hex64}"),
    ("a.py", "model = HistGradientBoostingRegressor()"),
    ("README.md", 'uv pip install "oddsmith @ git+https://example.com/oddsmith.git@{hex40}"'),
    ("config.yaml", "api_key: ${{FRED_API_KEY}}"),
    ("markets.csv", '"Will it launch a token","0x{hex64}","{token_id}","{uuid}","{token}"'),
    ("requirements.txt", "detect-secrets==1.5.0"),
    ("markets.txt", "0x{hex64}"),
    ("trial.json", '{{"format_version": 2, "id": "{hex16}", "fingerprint": "{hex64}"}}'),
]


def fill_template(template, seed=0):
    generator = random.Random(seed)

    def draw(alphabet, length):
        return "".join(generator.choices(alphabet, k=length))

    hexadecimal = {f"hex{length}": draw("0123456789abcdef", length) for length in (16, 32, 40, 64)}
    return template.format(
        token=draw(string.ascii_letters + string.digits, 32),
        short=draw(string.ascii_uppercase + string.digits, 16),
        word="sunflower",
        password=f"Summer{generator.randint(1000, 9999)}!",
        algorithm="RSA",
        token_id=draw(string.digits, 77),
        uuid=uuid.UUID(int=generator.getrandbits(128)),
        **hexadecimal,
    )


def find_locations(files, encoding="utf-8"):
    try:
        check_for_secrets({path: text.encode(encoding) for path, text in files.items()})
    except OddsmithError as error:
        return [line.split(": ")[0].strip() for line in error.problem.splitlines()[1:]]
    return []


@pytest.mark.parametrize(("path", "template"), LEAKS)
def test_scan_names_line_of_credential(path, template):
    for seed in range(20):
        assert find_locations({path: f"\n{fill_template(template, seed)}\n"}) == [f"{path}:2"]


@pytest.mark.parametrize(("path", "template"), HARMLESS_LINES)
def test_scan_accepts_ids_and_placeholders(path, template):
    for seed in range(20):
        assert find_locations({path: fill_template(template, seed)}) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_scan_finds_wrapped_wallet_key_in_any_encoding(encoding):
    text = fill_template('# Zürich\r\nPRIVATE_KEY = (\r\n    "0x{hex64}"\r\n)\r\n')
    assert find_locations({"a.py": text}, encoding) == ["a.py:3"]


def test_scan_error_omits_secret():
    token = fill_template("{token}")
    with pytest.raises(OddsmithError) as raised:
        check_for_secrets({"a.py": f'TOKEN = "{token}"'.encode()})
    assert token not in str(raised.value)


def test_pragma_allows_only_its_value_in_every_file():
    allowed = fill_template('TOKEN = "{token}"', seed=1)
    files = {
        "a.py": f"{allowed}  # pragma: allowlist secret\n" + fill_template('KEY = "{token}"'),
        "saved/a.py": allowed,
        "b.py": f"password = {'secret'!r}",
    }
    assert find_locations(files) == ["a.py:2", "b.py:1"]


def test_scan_reads_notebook_source_and_outputs_but_not_images():
    image = {"data": {"image/png": fill_template("{token}" * 9), "text/plain": ["<Figure>"]}}
    printed = {"output_type": "stream", "text": [fill_template("{{'api_key': '{token}'}}")]}
    cells = [
        {"id": fill_template("{hex32}"), "source": ["plot()"], "outputs": [image]},
        {"source": ["import os\n", fill_template('TOKEN = "{token}"')], "outputs": [printed]},
        {"source": ["getenv('PRIVATE_KEY')"], "outputs": [{"text": fill_template("0x{hex64}")}]},
        {"source": ["market_id"], "outputs": [{"text": fill_template("0x{hex64}")}]},
    ]
    locations = find_locations({"a.ipynb": json.dumps({"cells": cells})})
    assert locations == ["a.ipynb:cell_2:2", "a.ipynb:cell_2_output:1", "a.ipynb:cell_3_output:1"]
    with pytest.raises(OddsmithError, match="not a valid notebook"):
        check_for_secrets({"a.ipynb": b"<<<<<<< HEAD"})
