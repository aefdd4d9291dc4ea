"""Setup for Codex, OpenCode and Gemini CLI."""

import json
import re
import tomllib

import json5
import pytest

from sidemeter.clients.registry import CLIENTS
from sidemeter.config import Receiver
from sidemeter.errors import SidemeterError
from tests.wire import append

FILES = {"codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}
TOML = '# mine\nmodel = "gpt-6"  # best\n\n[otel]\nenvironment = "dev"\n\n[projects."/a"]\nx = 1\n# end\n'
JSON = '// mine\n{\n    /* { */\n    "ui": {"theme": "http://x"} // best\n}\n'


def settings(home, client, text):
    path = append(home.folder / FILES[client])
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("client", "text"),
    [
        *(
            (client, text)
            for client, usual in (("codex", TOML), ("gemini", JSON))
            for text in (usual, usual.strip(), "")
        ),
        *((client, "\ufeff" + text.replace("\n", "\r\n")) for client, text in (("codex", TOML), ("gemini", JSON))),
        ("gemini", "{}"),
        ("gemini", '{"a":1}'),
    ],
)
def test_setup_adds_one_piece_and_undo_gives_back_every_byte(home, client, text):
    path = settings(home, client, text)
    assert home.run("setup", client, typed="n\n").returncode == 1
    assert path.read_bytes() == text.encode()
    assert str(home.http_port) in home.run("setup", client, "--yes").stdout
    if client == "codex":
        otel = tomllib.loads(path.read_text("utf-8-sig"))["otel"]
        assert (otel["tool_result"], "log_user_prompt" in otel) == ({"max_bytes": 0}, False)
    else:
        assert json5.loads(path.read_text("utf-8-sig"))["telemetry"]["logPrompts"] is False
    assert "nothing to change" in home.run("setup", client, "--yes").stdout
    assert re.search(f"✓ {client} +telemetry: set up", home.run("doctor").stdout)
    home.run("setup", client, "--undo", "--yes")
    assert (path.read_bytes().strip() if not text else path.read_bytes(), list(path.parent.iterdir())) == (
        text.encode(),
        [path],
    )


@pytest.mark.parametrize("client", ["codex", "gemini", "opencode"])
def test_undo_leaves_no_file_that_setup_made_and_neither_touches_claude_code(home, client):
    before = {path for path in home.folder.rglob("*") if path.is_file()}
    assert home.run("setup", client, "--yes").returncode == 0
    assert f"`sidemeter setup {client} --undo`" in home.run("setup", "--undo").stdout
    assert home.run("setup", client, "--undo", "--yes").returncode == 0
    assert {path for path in home.folder.rglob("*") if path.is_file()} == before


def test_plain_setup_touches_claude_code_alone_and_mentions_what_else_it_finds(home):
    home.codex.mkdir()
    said = home.run("setup", "--yes").stdout
    assert ("`sidemeter setup codex`" in said, "gemini" in said, list(home.codex.iterdir())) == (True, False, [])
    assert "choose from claude-code, codex" in home.run("setup", "cursor").stderr


@pytest.mark.parametrize(
    ("client", "text", "shell"),
    [
        ("codex", '[otel.exporter.otlp-grpc]\nendpoint = "https://collector.example"\n', {}),
        ("codex", 'otel = { exporter = "none" }\n', {}),
        ("codex", "[otel]\nlog_user_prompt = true\n", {}),
        ("gemini", '{"telemetry": {"enabled": false}}', {}),
        ("gemini", "{}", {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://collector.example"}),
        ("gemini", "{}", {"GEMINI_TELEMETRY_LOG_PROMPTS": "true"}),
    ],
)
def test_someone_elses_telemetry_is_neither_moved_nor_woken(home, client, text, shell):
    path = settings(home, client, text)
    assert "left untouched" in home.run("setup", client, "--yes", **shell).stdout
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [("codex", "managed_config.toml", '[otel]\nexporter = "none"'), ("gemini", "settings.json", '{"telemetry": {}}')],
)
def test_an_organisations_telemetry_is_left_alone(home, client, name, text):
    append(home.folder / "managed" / name, text)
    [change] = CLIENTS[client].connect(home.places.folders[client], Receiver(), {})
    assert (change.lines, name in change.notes[0]) == ((), True)


def test_undo_keeps_what_the_client_wrote_since(home):
    codex, gemini = settings(home, "codex", TOML), settings(home, "gemini", '{\n\t"a": 1\n}')
    home.run("setup", "codex", "gemini", "--yes")
    append(codex, "# later\n[notice]\nseen = true")
    gemini.write_text(json.dumps(json.loads(gemini.read_text()) | {"b": 2}, indent=2))
    home.run("setup", "codex", "gemini", "--undo", "--yes")
    assert (codex.read_text(), json.loads(gemini.read_text())) == (
        f"{TOML}# later\n[notice]\nseen = true\n",
        {"a": 1, "b": 2},
    )


def test_undo_finds_its_lines_among_comments_and_keeps_its_receipt_if_it_cannot(home):
    path = settings(home, "codex", "a = 1")
    home.run("setup", "codex", "--yes")
    edited = path.read_text().replace("max_bytes = 0", "max_bytes = 0  # mine") + "[notice]\nseen = true\n"
    path.write_text(edited.replace('protocol = "binary"', "protocol='binary'"))
    assert "by hand" in home.run("setup", "codex", "--undo", "--yes").stderr
    path.write_text(edited)
    home.run("setup", "codex", "--undo", "--yes")
    assert (tomllib.loads(path.read_text()), "# mine" in path.read_text()) == ({"a": 1, "notice": {"seen": True}}, True)


def test_what_the_user_changed_since_stays_and_a_new_port_replaces_the_old(home):
    path = settings(home, "codex", TOML)
    home.run("setup", "codex", "--yes")
    old, home.http_port = home.http_port, 14318
    home.configure()
    home.run("setup", "codex", "--yes")
    assert (str(old) in path.read_text(), path.read_text().count(":14318")) == (False, 1)
    path.write_text(changed := path.read_text().replace("127.0.0.1", "collector.example"))
    assert "changed since setup" in home.run("setup", "codex", "--undo", "--yes").stdout
    assert path.read_text() == changed


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("codex", "model = "),
        ("codex", "otel = {a = 1}"),
        ("gemini", "{"),
        ("gemini", "[]"),
        ("gemini", '{"telemetry": {}}'),
    ],
)
def test_a_file_that_cannot_be_added_to_is_named_and_left_alone(home, client, text):
    path = settings(home, client, text)
    done = home.run("setup", client, "--yes")
    assert (done.returncode, str(path) in done.stderr, path.read_text()) == (1, True, text)


def test_a_file_edited_while_the_question_was_open_is_not_overwritten(home):
    [change] = CLIENTS["codex"].connect([home.codex], Receiver(), {})
    path = settings(home, "codex", TOML)
    with pytest.raises(SidemeterError, match="changed while"):
        change.apply()
    assert path.read_text() == TOML


def test_opencode_gets_only_its_plugin_and_never_in_place_of_anothers(home):
    plugin = append(home.folder / "config/opencode/plugins/sidemeter.js", "// mine")
    assert "left alone" in home.run("setup", "opencode", "--yes").stderr
    plugin.unlink()
    home.run("setup", "opencode", "--yes")
    assert [path for path in plugin.parents[1].rglob("*") if path.is_file()] == [plugin]
    assert (home.opencode / "sidemeter").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("client", "text"), [("codex", TOML), ("gemini", JSON)])
def test_a_read_only_file_is_left_alone(home, client, text):
    path = settings(home, client, text)
    path.chmod(0o444)
    assert "is read-only" in home.run("setup", client, "--yes").stderr
    assert (path.read_text(), list(path.parent.iterdir())) == (text, [path])
