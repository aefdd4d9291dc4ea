"""`--snapshot-update` takes new pictures; look at them before committing."""

import pytest

from sidemeter.demo.story import CAST
from sidemeter.ui.app import SidemeterApp
from sidemeter.ui.run import running
from tests.staging import Staged


@pytest.mark.parametrize(
    ("size", "keys"),
    [
        ((44, 16), ""),
        ((55, 45), ""),
        ((200, 50), ""),
        ((44, 16), "X"),
        ((55, 45), "tab enter"),
        ((80, 24), "4"),
        ((120, 38), "5 end up enter"),
    ],
    ids=str,
)
def test_look(snap_compare, tmp_path, size, keys):
    staged = Staged(tmp_path, CAST)
    staged.app = SidemeterApp(staged.stage.monitor)

    async def arrange(pilot):
        staged.pilot = pilot
        async with running(staged.stage.monitor, staged.stage.play):
            await staged.settle()
            await staged.settle(8)
            await staged.press(*keys.split())

    assert snap_compare(staged.app, terminal_size=size, run_before=arrange)
