"""A name that repeats a prompt is shown while its thread runs, and is never kept or passed on."""

import json
import sys

import pytest

from sidemeter.units import now
from tests.home import wait_until
from tests.running import client, needs_node, plugin
from tests.wire import prompt, reply, usage, write

TYPED = "check password hunter3"
AGENTS = {
    "subtask": {"task": TYPED, "isFork": True, "name": "check-password-hunter3"},
    "skill": {"task": f"/deploy {TYPED}", "name": "deploy"},
    "unlabelled": {"task": TYPED, "run": "wf_1", "inWorkflowRun": True},
}
TITLES = [
    {"type": "custom-title", "customTitle": f"{TYPED} (Branch 2)"},
    {"type": "ai-title", "aiTitle": f"Checkout ⑂ {TYPED}"},
]


def misses(name):
    return [reply(f"{name}{n}", n / 100, usage(write=200_000), tool="Read", base=now()) for n in (0, 1)]


def leaks(home):
    kept = [*home.places.data.rglob("*"), *home.claude.mailbox.path.rglob("*"), home.folder / "heard"]
    return [path.name for path in kept if path.is_file() and b"hunter3" in path.read_bytes()]


@needs_node
@pytest.mark.parametrize("title", TITLES)
def test_it_is_shown_and_goes_nowhere_else(home, title):
    heard = home.folder / "heard"
    script = f"import sys; open({str(heard)!r}, 'a').write(sys.stdin.read())"
    home.configure(f"[alerts]\ncommand = {json.dumps([sys.executable, '-c', script])}")
    home.run("setup", "--yes")
    listed = [
        {"id": "subtask", "type": "fork", "description": TYPED, "label": TYPED},
        {"id": "skill", "description": f"/deploy {TYPED}", "label": f"/deploy {TYPED}"},
    ]
    name = title.get("customTitle") or title["aiTitle"]
    with client(home, name=name, nameSource="user"), plugin(home, agents=listed), home.serving():
        write(home.places, title, *misses("main"))
        for agent, meta in AGENTS.items():
            write(
                home.places, prompt(0, f"The task follows:\n  {TYPED}", base=now()), *misses(agent), agent=agent, **meta
            )
        wait_until(lambda: heard.exists() and heard.read_text().count('"miss"') == 4)
        assert home.run("agents").stdout.count("hunter3") == 4
        assert "hunter3" not in home.run("agents", "--json").stdout
        assert home.run("stop", "/deploy check", "--yes").returncode == 0
    assert (leaks(home), "hunter3" in home.log()) == ([], False)


def test_names_that_the_model_or_the_user_chose_are_kept(books):
    books.write(reply("main"), {"type": "custom-title", "customTitle": "Branch clean-up"})
    books.write(reply("a"), agent="a1", task="Try the other design", isFork=True, toolUseId="t")
    books.write(
        prompt(0, "Audit cart.ts for bugs"), reply("b"), agent="a2", task="cart.ts", run="wf_1", inWorkflowRun=True
    )
    assert sorted(row["name"] for row in books.rows().values()) == [
        "Branch clean-up",
        "Try the other design",
        "cart.ts",
    ]


def test_the_words_in_an_agents_id_are_kept_only_for_a_teammate(books):
    books.write(reply("a"), agent="acheck-password-hunter3-0123456789abcdef", **AGENTS["subtask"])
    books.write(reply("b"), agent="awriter-fedcba9876543210", task="Write", name="writer", teamName="docs")
    assert set(books.rows()) == {"a0123456789abcdef", "awriter-fedcba9876543210"}
