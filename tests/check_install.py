"""Checks an installed sidemeter from outside the checkout: python -m tests.check_install PATH_TO_SIDEMETER"""

import os
import subprocess
import sys
import tempfile

from sidemeter.clients.claude_code.setup import plugin_is_current
from sidemeter.units import now
from tests.home import Home, is_listening, wait_until
from tests.terminal import Terminal
from tests.wire import logs, record

sidemeter = os.path.abspath(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    home = Home(folder)
    subprocess.run([sidemeter, "setup", "--yes"], env=home.env, check=True, stdout=subprocess.DEVNULL)
    assert plugin_is_current(home.claude), "the plugin is missing"
    with Terminal([sidemeter], home.env) as screen:
        wait_until(lambda: is_listening(home.http_port))
        home.post(logs(record("a", now(), cost_usd=12.34)))
        screen.wait_for("$12.34")
        screen.type("t")
        screen.wait_for("Theme: paper")
        screen.quit()
    with Terminal([sidemeter, "demo"], home.env) as screen:
        screen.wait_for("missed the cache")
        screen.quit()
print("The installed monitor, plugin, themes and demo work.")
