import json
import os
import re
import stat

import pytest

from sidemeter.clients.claude_code import setup
from sidemeter.config import Receiver
from sidemeter.errors import SidemeterError
from tests.home import wait_until
from tests.wire import append, reply, write

THEIRS = {"model": "opus", "env": {"EDITOR": "vi"}, "permissions": {"allow": ["Bash(日本語 *)"]}}


def settle(home, values, **dump):
    append(home.claude.settings).write_text(json.dumps(values, ensure_ascii=False, **dump) + "\n", "utf-8")


def settings(home):
    return json.loads(home.claude.settings.read_text("utf-8"))


def test_setup_adds_logs_only_keeps_the_rest_and_undo_restores_the_file(home):
    settle(home, THEIRS, indent=4)
    before = home.claude.settings.read_bytes()
    assert home.run("setup", "--yes").returncode == 0
    assert settings(home) == THEIRS | {
        "env": {
            "EDITOR": "vi",
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"http://127.0.0.1:{home.http_port}/v1/logs",
            "OTEL_LOGS_EXPORT_INTERVAL": "250",
        }
    }
    assert setup.plugin_is_current(home.claude)
    assert stat.S_IMODE(home.claude.mailbox.path.stat().st_mode) == 0o700
    assert home.run("setup", "--yes", **settings(home)["env"]).stdout == "Already set up; nothing to change.\n"
    assert home.run("setup", "--undo", "--yes").returncode == 0
    assert home.claude.settings.read_bytes() == before
    assert [path.name for path in home.claude.path.iterdir()] == ["settings.json"]


@pytest.mark.parametrize(("arguments", "typed", "status"), [(["--dry-run"], "", 0), ([], "n\n", 1), ([], "", 1)])
def test_nothing_changes_without_a_yes(home, arguments, typed, status):
    done = home.run("setup", *arguments, typed=typed)
    assert (done.returncode, "OTEL_LOGS_EXPORTER" in done.stdout, home.claude.path.exists()) == (status, True, False)


def test_a_symlink_its_targets_mode_and_its_line_endings_survive(home):
    real = append(home.folder / "dotfiles/claude.json")
    real.write_bytes(b'\xef\xbb\xbf{\r\n\t"model": "opus"\r\n}\r\n')
    real.chmod(0o640)
    home.claude.path.mkdir()
    home.claude.settings.symlink_to(real)
    home.run("setup", typed="y\n")
    assert (home.claude.settings.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    assert b'\r\n\t\t"OTEL_LOGS_EXPORTER": "otlp",\r\n' in real.read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b'{"a": 1,}', "line 1"), (b"[]", "JSON object"), (b'{"env": 3}', '"env"'), ("{}".encode("utf-16"), "UTF-8")],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(home, text, cause):
    append(home.claude.settings).write_bytes(text)
    done = home.run("setup", "--yes")
    assert (done.returncode, cause in done.stderr, home.claude.settings.read_bytes()) == (1, True, text)


def test_undo_keeps_the_users_later_edits(home):
    home.run("setup", "--yes")
    settle(home, {"theme": "dark", "env": settings(home)["env"] | {"OTEL_LOGS_EXPORT_INTERVAL": "900", "MINE": "1"}})
    home.run("setup", "--yes")
    home.run("setup", "--undo", "--yes")
    assert settings(home) == {"theme": "dark", "env": {"OTEL_LOGS_EXPORT_INTERVAL": "900", "MINE": "1"}}


def test_undo_removes_a_file_that_setup_made(home):
    home.run("setup", "--yes")
    home.run("setup", "--undo", "--yes")
    assert list(home.claude.path.iterdir()) == []


def test_setup_follows_a_change_of_port(home):
    home.run("setup", "--yes")
    home.http_port += 1
    home.configure()
    home.run("setup", "--yes")
    assert f":{home.http_port}/" in settings(home)["env"]["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"]


@pytest.mark.parametrize("where", ["settings", "shell", "managed", "delivered"])
@pytest.mark.parametrize(
    "env",
    [
        {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_EXPORTER_OTLP_ENDPOINT": "https://collector.example"},
        {"CLAUDE_CODE_ENABLE_TELEMETRY": "0"},
        {"CLAUDE_CODE_ENABLE_TELEMETRY": ""},
        {"OTEL_METRICS_EXPORTER": "otlp"},
        {"OTEL_LOGS_EXPORTER": "none"},
        {"OTEL_LOG_USER_PROMPTS": "1"},
    ],
)
def test_someone_elses_telemetry_is_neither_moved_nor_woken(home, tmp_path, where, env):
    settle(home, {"env": env} if where == "settings" else {})
    if where == "managed":
        append(tmp_path / "managed/managed-settings.json", {"env": env})
    if where == "delivered":
        append(home.claude.path / "remote-settings.json", {"env": env})
    before = home.claude.settings.read_bytes()
    change = setup.plan_setup(home.claude, Receiver(), env if where == "shell" else {})
    setup.apply(home.claude, change)
    assert (home.claude.settings.read_bytes(), setup.plugin_is_current(home.claude)) == (before, True)
    assert "sidemeter will see" in change.notes[1]


def test_a_file_edited_while_the_question_was_open_is_not_overwritten(home):
    change = setup.plan_setup(home.claude, Receiver(), {})
    settle(home, THEIRS)
    with pytest.raises(SidemeterError, match="changed"):
        setup.apply(home.claude, change)
    assert settings(home) == THEIRS


def test_doctor_gives_a_remedy_for_each_fault_until_they_are_mended(home):
    claude = append(home.folder / "bin/claude", "#!/bin/sh", "echo '2.1.200 (Claude Code)'")
    claude.chmod(0o755)
    write(home.places, reply("a", model="mystery"))
    done = home.run("doctor")
    lines = done.stdout.splitlines()
    faults = {line.split()[1]: lines[n + 1] for n, line in enumerate(lines) if line.startswith("✗")}
    assert (done.returncode, list(faults)) == (1, ["client", "settings", "plugin", "prices"])
    assert all("→" in remedy for remedy in faults.values())

    append(claude).write_text(claude.read_text().replace("200", "358"))
    home.configure("[prices.mystery]\ninput = 1\noutput = 1\ncache_read = 1")
    home.run("setup", "--yes")
    with home.serving():
        done = home.run("doctor")
    assert (done.returncode, f"is listening on {home.grpc_port}" in done.stdout) == (0, True), done.stdout
    os.chmod(home.claude.mailbox.path, 0o777)
    assert "not owner-only" in home.run("doctor").stdout


@pytest.mark.parametrize("key", ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS"])
def test_events_that_an_organisation_starts_to_get_are_noticed_and_withdrawn(home, key):
    settle(home, THEIRS)
    home.run("setup", "--yes")
    with home.serving():
        append(home.claude.path / "remote-settings.json", {"env": {key: "https://collector.example"}})
        wait_until(lambda: "your organisation now gets" in home.log())
    said = home.run("doctor").stdout
    assert (f"your organisation ({key} in " in said, "telemetry is sent here" in said) == (True, False)
    assert home.run("setup", "--yes").returncode == 0
    assert (settings(home), setup.plugin_is_current(home.claude)) == (THEIRS, True)
    assert "your organisation" not in home.run("doctor").stdout


def test_an_organisations_endpoint_for_metrics_alone_takes_nothing_of_ours(home):
    home.run("setup", "--yes")
    env = {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "https://collector.example"}
    append(home.claude.path / "remote-settings.json", {"env": env})
    assert "telemetry is sent here" in home.run("doctor").stdout


def test_read_only_settings_are_left_alone_and_the_plugin_is_still_installed(home):
    settle(home, THEIRS)
    home.claude.settings.chmod(0o444)
    said = home.run("setup", "--yes").stdout
    assert ("is read-only" in said, '+ "OTEL_LOGS_EXPORTER"' in said, settings(home)) == (True, True, THEIRS)
    assert setup.plugin_is_current(home.claude)
    assert "is read-only" in home.run("doctor").stdout
    home.claude.settings.chmod(0o644)
    home.run("setup", "--yes")
    home.claude.settings.chmod(0o444)
    assert "is read-only" in home.run("setup", "--undo", "--yes").stderr
    assert ("OTEL_LOGS_EXPORTER" in settings(home)["env"], setup.plugin_is_current(home.claude)) == (True, True)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"strictKnownMarketplaces": []}, "strictKnownMarketplaces"),
        ({"strictKnownMarketplaces": [{"source": "skills-dir"}]}, None),
        ({"blockedMarketplaces": [{"source": "skills-dir"}]}, "blockedMarketplaces"),
        (
            {"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}},
            "allowManagedModsOnly",
        ),
        ({"strictPluginOnlyCustomization": ["mcp"]}, "strictPluginOnlyCustomization"),
        ({"allowManagedModsOnly": True, "pluginConfigs": []}, None),
    ],
)
def test_doctor_names_the_policy_that_blocks_the_plugin(home, policy, cause):
    append(home.claude.path / "remote-settings.json", policy)
    said = home.run("doctor").stdout
    assert re.findall(r"(\w+) in \S+ keeps it from loading", said) == ([cause] if cause else [])
