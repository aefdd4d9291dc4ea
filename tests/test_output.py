"""Commands whose surroundings are against them."""

import os
import subprocess

import pytest

from tests.home import SIDEMETER
from tests.wire import reply, write


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "closed")])
@pytest.mark.parametrize("command", ["report", "report --json", "status", "completion bash", "--help"])
def test_output_that_cannot_be_written_gets_one_line(home, command, redirection, cause):
    write(home.places, reply("a"))
    done = home.run(*command.split(), prefix=["sh", "-c", f'"$@" {redirection}', "sh"])
    assert (done.returncode, cause in done.stderr, done.stderr.count("\n")) == (1, True, 1)


def test_piped_output_is_utf_8_whatever_the_code_page(home):
    said = home.run("doctor", PYTHONIOENCODING="cp1252").stdout
    assert ("✓" in said, "✗" in said) == (True, True)


def test_a_folder_of_an_unknown_user_is_named(home):
    done = home.run("report", CLAUDE_CONFIG_DIR="~no-such-user/x")
    assert done.stderr == "sidemeter: CLAUDE_CONFIG_DIR has '~no-such-user/x', but there is no such user\n"


def test_five_first_imports_at_once_all_succeed(home):
    for session in range(40):
        write(home.places, *(reply(f"{session}-{number}") for number in range(100)), session=f"s{session}")
    command = [SIDEMETER, "report", "--json"]
    running = [subprocess.Popen(command, env=home.env, stdout=subprocess.PIPE) for _ in range(5)]
    outputs = {each.communicate(timeout=120)[0] for each in running}
    assert ([each.returncode for each in running], len(outputs), home.total()["requests"]) == ([0] * 5, 1, 4000)
