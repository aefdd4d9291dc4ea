"""What matters stays on screen, however many agents there are."""

import pytest

from sidemeter.layout import plain, styled, told_apart
from sidemeter.running import Instance, Instances
from sidemeter.ui.tree import Tree
from tests.wire import T0, notification, reply, result, usage


@pytest.fixture
def fleet(books):
    """Five sessions of six agents. The last of each kind is the one that matters."""
    for number in range(30):
        session, agent = f"s{number % 5}", f"a{number}"
        output = 900_000 if agent == "a29" else 100_000 - 3000 * number
        tool = "AskUserQuestion" if agent == "a27" else "Bash"
        second = usage(0, 0, write=50_000) if agent == "a28" else usage(0, 0, read=50_000)
        lines = [reply(agent, number, usage(0, output, write=50_000), tool="Bash"), result(agent, 40)]
        lines.append(reply(f"{agent} again", 50, second, tool=tool))
        books.write(*(each | {"sessionId": session} for each in lines), session=session, agent=agent, task=agent)
    books.write(notification("a0", 51, "completed", sessionId="s0"), session="s0")
    books.viewer.observe(Instances(tuple(Instance(f"s{number}", T0, checked=True) for number in range(5))))
    return books.snapshot(55)


@pytest.mark.parametrize("room", range(10, 50, 3))
def test_the_top_spender_a_miss_and_a_question_always_have_a_row(fleet, room):
    items = Tree("start").items(fleet, room, selected="", with_notes=True, hold_still=False)
    listed = {item.id for item in items}
    assert len(items) <= room
    assert {"a27", "a28", "a29"} <= listed
    assert "a0" not in listed or {f"a{number}" for number in range(30)} <= listed, "a finished one took the room"
    assert sum(item.hidden_cost if item.shape == "more" else shown_cost(item) for item in items) == fleet.today.cost


def shown_cost(item):
    if item.shape == "session":
        return 0 if item.is_open else item.session.total.cost
    return item.row.own.cost if item.shape == "thread" else 0


def test_the_selected_row_stays_and_an_unfolded_session_is_listed_whole(fleet):
    tree = Tree("start")
    items = tree.items(fleet, 12, selected="a20", with_notes=True, hold_still=False)
    assert "a20" in {item.id for item in items}
    tree.toggle(next(item for item in items if item.id == "more session s0"))
    assert {f"a{number}" for number in range(0, 30, 5)} <= {item.id for item in tree.items(fleet, 12, "", True, False)}


def test_names_that_begin_alike_are_told_apart():
    names = ["Review the payment module for speed", "Review the payment module for security", "Something else, as long"]
    assert [plain(cell)[:20] for cell in told_apart(list(map(styled, names)), 20)] == [
        "Review the pay…speed",
        "Review the …security",
        "Something else, as l",
    ]
