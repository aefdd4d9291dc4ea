import subprocess
import sys

import pytest

from sidemeter.config import Config, load_config
from sidemeter.errors import SidemeterError
from sidemeter.units import DOLLAR, MINUTE, amount, money, percent, span, tokens


def test_help_loads_nothing_heavy():
    script = "import sys, sidemeter.cli; sidemeter.cli.build_parser(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded.isdisjoint({"textual", "grpc", "msgspec", "sqlite3", "asyncio"})


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--help"], "examples:"),
        (["--version"], "sidemeter 0."),
        *((["completion", shell], "report") for shell in ("bash", "zsh", "fish")),
    ],
)
def test_about(home, arguments, text):
    done = home.run(*arguments)
    assert (done.returncode, text in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs a terminal"),
        (["report", "--by", "colour"], "--by"),
        (["report", "--since", "today", "--until", "yesterday"], "not before"),
        (["report", "--debug-file", "missing.txt"], "missing.txt"),
        (["--listen", "host:4318", "serve"], "not an IP address"),
        (["serve", "--forward", "collector:4317"], "OTLP/HTTP"),
    ],
)
def test_an_error_is_one_line_and_a_failure(home, arguments, cause):
    done = home.run(*arguments)
    assert (done.returncode > 0, done.stderr.count("\n"), cause in done.stderr) == (True, 1, True), done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[alerts]\nmis_usd = 1", "alerts: unknown key `mis_usd`"),
        (b"[alerts]\nmiss_usd = -1", "alerts.miss_usd"),
        (b"[alerts]\nmiss_usd = nan", "alerts.miss_usd"),
        (b'[alerts]\nmiss_usd = "$1"', "alerts.miss_usd"),
        (b"[guards]\nagent_idle = 5", "guards.agent_idle: '5' is not a length of time"),
        (b"[alerts\n", "line 1"),
        ("idle_after = '1m'".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_config_error_names_the_file_and_the_key(tmp_path, text, cause):
    (path := tmp_path / "config.toml").write_bytes(text)
    with pytest.raises(SidemeterError) as error:
        load_config(path)
    assert str(error.value).startswith(f"{path}: ")
    assert cause in str(error.value)


def test_a_config_saved_on_windows(tmp_path):
    (path := tmp_path / "config.toml").write_bytes('idle_after = "5 min"\r\n\r\n'.encode("utf-8-sig"))
    assert load_config(path) == Config(idle_after=5 * MINUTE)


def test_figures_never_round_to_a_false_nothing_or_all():
    assert [amount(n) for n in (0, 1, DOLLAR // 300, 1234 * DOLLAR)] == ["0.00", "<.001", "0.003", "1,234.00"]
    assert money(1) == "<$0.001"
    assert [percent(share) for share in (0, 0.001, 0.999, 1, None)] == ["0%", "<1%", "99%", "100%", "–"]
    assert [tokens(n) for n in (999, 1500, 999_600, 221_500_000)] == ["999", "1.5k", "1.0M", "222M"]
    assert [span(s * 1000) for s in (59, 102, 600, 3600, 5400, 604_800)] == ["59s", "1m42", "10m", "1h", "1h30", "7d"]
