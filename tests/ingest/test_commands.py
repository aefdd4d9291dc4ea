import time

from sidemeter.ingest.commands import sample_commands
from sidemeter.ingest.values import command_checksum
from sidemeter.units import now
from tests.home import wait_until
from tests.running import client

LIGHT_WORK = """python3 -c '
import time
while True:
    time.sleep(0.1)
    until = time.process_time() + 0.005
    while time.process_time() < until: pass'"""


def test_light_work_is_seen_however_often_it_is_looked_at_and_sleep_is_not(home):
    last = {}

    def worked():
        time.sleep(0.05)
        [last["s"]] = sample_commands({"s": process.pid}, last, now())
        return {command.checksum: command.worked_at for command in last["s"].running}

    with client(home) as process:
        for name, command in (("work", LIGHT_WORK), ("sleep", "sleep 500; echo 'done'")):
            process.run(command, home.folder / f"{name}.output")
        wait_until(lambda: worked().get(command_checksum(LIGHT_WORK)))
        assert worked()[command_checksum("sleep 500; echo 'done'")] == 0
