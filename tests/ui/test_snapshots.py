"""`--snapshot-update` takes new pictures; look at them before committing."""

import pytest

from tests.staging import Staged


@pytest.mark.parametrize(
    ("size", "keys"),
    [
        ((44, 16), ""),
        ((80, 24), ""),
        ((200, 50), ""),
        ((44, 16), "X"),
        ((80, 24), "2"),
        ((80, 24), "3"),
        ((80, 24), "4"),
        ((80, 24), "5"),
    ],
    ids=str,
)
def test_look(snap_compare, tmp_path, size, keys):
    staged = Staged(tmp_path)

    async def arrange(pilot):
        await staged.settle()
        await staged.settle(6)
        await staged.press(pilot, *keys)

    assert snap_compare(staged.app, terminal_size=size, run_before=arrange)
