"""Every view but the first: a breadcrumb, lines about the page, its list, and a preview of the selected row."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from sidemeter.layout import Line, fit, styled, width_of, wrapped
from sidemeter.reports.table import Table, as_lines
from sidemeter.ui.listing import arranged, next_sort
from sidemeter.ui.loader import Loader
from sidemeter.ui.pages.page import Look, Page, PeriodPage
from sidemeter.ui.widgets.lines import LineView, Prose
from sidemeter.ui.widgets.table_view import TableView

_BESIDE_FROM = 100
_TALL_FROM = 28
"""From this height a long list gives up room to a preview below it. A short list leaves it room anyway."""
_LIST_FRAME, _LEAST_PREVIEW, _ROWS_PREVIEWED = 3, 6, 12
_FRAME = 5
"""A panel's border, padding and scroll bar."""


class Browser(Container):
    def __init__(self, loader: Loader, sorts: dict[str, str]) -> None:
        """`sorts` has the chosen column of each kind of list, and is changed in place."""
        super().__init__(id="browser")
        self._loader, self._sorts = loader, sorts
        self.pages: list[Page] = []
        self.origin = ""
        """The step that the breadcrumb has before the pages, if any."""
        self.crumbs, self.about = Prose(self._breadcrumb, id="crumbs"), Prose(id="about")
        self.rows, self.preview = TableView(id="rows"), Prose(id="preview")
        self._page = Container(self.about, self.rows, id="page")
        self.crumbs.can_focus = False
        self._loaded: Table[Any] | None = None
        self.is_loading = False
        """The page has yet to be read for the first time."""

    @property
    def page(self) -> Page:
        return self.pages[-1]

    @property
    def filter(self) -> str:
        return self.page.filter

    @property
    def selected_page(self) -> Page | None:
        """The page that the selected row leads to."""
        return self.page.opened(self.rows.selected) if self.pages and self.rows.table.rows else None

    @property
    def subject(self) -> str:
        """The thread that the user is looking at."""
        return next((page.thread for page in (self.selected_page, self.page) if page and page.thread), "")

    @property
    def copyable(self) -> str:
        return next((page.copyable for page in (self.selected_page, self.page) if page and page.copyable), "")

    def scrolling_panels(self) -> list[LineView]:
        panels: tuple[LineView, ...] = (self.rows, self.about, self.preview)
        return [panel for panel in panels if panel.display and (panel is self.rows or panel.max_scroll_y)]

    def compose(self) -> ComposeResult:
        yield self.crumbs
        yield Container(self._page, self.preview, id="panels")

    def start(self, page: Page, origin: str = "") -> None:
        self.pages, self.origin = [page], origin
        self.show_page()

    def enter(self, page: Page) -> None:
        self.page.selected = self.rows.selected_key
        if page.listing == self.page.listing == "requests around it":  # a neighbour is beside it, not within it
            self.pages.pop()
        self.pages.append(page)
        self.show_page()

    def leave(self) -> bool:
        """Whether there was a page to go back to."""
        self.pages.pop()
        if self.pages:
            self.show_page()
        return bool(self.pages)

    def close(self) -> None:
        self.pages = []
        self.workers.cancel_node(self)

    def split_by(self, listing: str) -> None:
        self.page.listing, self.page.selected, self.page.filter = listing, "", ""
        self.show_page()

    def step_split(self, steps: int) -> None:
        if splits := self.page.splits:
            place = splits.index(self.page.listing) + steps if self.page.listing in splits else 0
            self.split_by(splits[place % len(splits)])

    def step_period(self, steps: int) -> None:
        if page := self.page.stepped(steps):
            self.pages[-1] = page
            self.show_page()

    def lengthen(self) -> None:
        if isinstance(self.page, PeriodPage):
            self.page.lengthen()
            self.show_page()

    def sort_by(self, column: str | None = None) -> None:
        """By default, by the next column."""
        if self._loaded:
            self._sorts[self.page.listing] = next_sort(self._loaded, self.rows.sorted_by) if column is None else column
            self._list(is_refresh=False)

    def filter_by(self, text: str) -> None:
        self.page.filter = text
        self._list(is_refresh=False)

    def show_page(self) -> None:
        """The old rows go at once, so that no key acts on a row of the page that was left."""
        self._loaded, self.rows.if_empty, self.is_loading = None, "Reading…", True
        self.rows.clear()
        self.rows.display, self.rows.border_title = bool(self.page.listing), self._list_title()
        self.set_class(not self.page.listing, "-no-list")
        self.preview.show(lambda _: ())
        self.about.scroll_home(animate=False)
        self.crumbs.display = bool(self.origin) or len(self.pages) > 1
        self.crumbs.redraw()
        self.screen.refresh_bindings()
        self.screen.set_focus(self.rows if self.page.listing else self.about)
        self._load()

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _BESIDE_FROM, "-beside")
        if self.pages:
            self._load()

    def on_table_view_highlighted(self) -> None:
        self.screen.refresh_bindings()
        self._restart("preview", self._load_preview)

    def on_table_view_opened(self, event: TableView.Opened) -> None:
        event.stop()
        if self.pages and event.row is self.rows.selected:
            self.open_selected()

    def open_selected(self) -> None:
        if page := self.selected_page:
            self.enter(page)

    def on_table_view_heading_clicked(self, event: TableView.HeadingClicked) -> None:
        event.stop()
        self.sort_by(event.column)

    def _load(self) -> None:
        self._restart("page", partial(self._keep_fresh, self.page))

    def _restart(self, group: str, work: Callable[[], Awaitable[None]]) -> None:
        """The work is given uncalled, since a worker can be cancelled before it starts."""
        self.run_worker(work, group=group, exclusive=True)

    async def _keep_fresh(self, page: Page) -> None:
        async for _ in self._loader.turns():
            table, problem = await self._loader.load(page.table, 0)
            is_refresh, self._loaded, self.rows.if_empty = (
                self._loaded is not None,
                table,
                problem or "Nothing to list.",
            )
            self.rows.border_title = self._list_title()
            self._list(is_refresh)
            await self._fill(self.about, page.lines, self._widths()[0])
            self._share_room()
            if is_refresh:
                await self._load_preview()
            self.is_loading = False

    async def _load_preview(self) -> None:
        page = self.selected_page
        if page:
            self.preview.border_title = Content(page.title)
            await self._fill(
                self.preview, partial(_with_first_rows, page), self._widths()[1], lambda: self.rows.selected_key
            )
        else:
            self.preview.border_title = Content("")
            self.preview.show(lambda _: ())

    async def _fill(
        self, panel: Prose, read: Callable[[Look], list[Line]], width: int, subject: Callable[[], str] = str
    ) -> None:
        """Lines are thrown away if their `subject` has changed meanwhile."""
        asked = subject()
        lines, problem = await self._loader.load(read, width)
        if subject() == asked:
            panel.show(lambda width: lines or wrapped(problem, width, "warn"))

    def _share_room(self) -> None:
        """The lines may take all that the list can spare. Above a preview, the two take up to two thirds."""
        height, count = self.size.height - self.crumbs.display, max(1, len(self.rows.table.rows))
        least_list = _LIST_FRAME + min(count, max(1, height // (7 if self.page.lines_come_first else 3)))
        about = min(self.about.virtual_size.height, max(1, height - least_list * bool(self.page.listing)))
        self.about.styles.height = about
        is_above_preview = not self.classes & {"-beside", "-no-list"}
        wanted = about + count + _LIST_FRAME
        if self.size.height >= _TALL_FROM:
            wanted = min(wanted, max(height * 2 // 3, about + least_list))
        is_crowded = is_above_preview and wanted >= height - _LEAST_PREVIEW
        self._page.styles.height = wanted if is_above_preview and not is_crowded else "1fr"
        self.preview.set_class(is_crowded or not (self._loaded and self._loaded.rows), "-left-out")

    def _widths(self) -> tuple[int, int]:
        """Of the lines about the page, and of the preview's."""
        whole = self.screen.size.width
        beside = whole * 2 // 5 if whole >= _BESIDE_FROM and self.page.listing else 0
        return whole - beside - 3, (beside or whole) - _FRAME

    def _list(self, is_refresh: bool) -> None:
        if self._loaded is None:
            self.rows.clear()
            return
        self.rows.sorted_by = self._sorts.get(self.page.listing, "")
        before = self.rows.table.rows if is_refresh else ()
        rows = arranged(self._loaded, self.rows.sorted_by, self.filter, before)
        select, self.page.selected = self.page.selected, ""
        if rows and not (select or is_refresh):
            select = self._loaded.key(rows[0])
        self.rows.show(replace(self._loaded, rows=rows), self._loader.now(), select)
        self.rows.border_subtitle = Content(f"{len(rows):,}" + f" matching “{self.filter}”" * bool(self.filter))

    def _list_title(self) -> Content:
        page = self.page
        if not page.splits:
            return Content(page.listing.capitalize())
        names = page.splits if page.listing in page.splits else [page.listing]
        choices = [
            Content.styled(name, "bold underline") if name == page.listing else Content.styled(name, "dim not bold")
            for name in names
        ]
        return Content("By ") + Content(" · ").join(choices)

    def _breadcrumb(self, width: int) -> Sequence[Line]:
        """Earlier steps are shortened first."""
        *earlier, last = [*filter(None, [self.origin]), *(page.title for page in self.pages)] or [""]
        for room in (40, 14, 8, 4, 1):
            line: Line = [(" ", "dim")]
            for title in (styled(title, "dim") for title in earlier):
                line += [*fit(title, min(room, width_of(title))), (" › ", "dim")]
            if width_of(line := [*line, (last, "strong")]) <= width:
                break
        return [line]


def _with_first_rows(page: Page, look: Look) -> list[Line]:
    """Or with the rows around the one that it selects."""
    table = page.table(look)
    if not (table and table.rows):
        return page.lines(look)
    selected = next((place for place, row in enumerate(table.rows) if table.key(row) == page.selected), 0)
    start = max(0, min(selected - _ROWS_PREVIEWED // 2, len(table.rows) - _ROWS_PREVIEWED))
    first = replace(table, rows=table.rows[start : start + _ROWS_PREVIEWED], total=None, notes=())
    more = [styled(f"and {len(table.rows) - _ROWS_PREVIEWED:,} more", "dim")] * (len(table.rows) > _ROWS_PREVIEWED)
    heading = [styled(page.listing.capitalize(), "title")] if page.lines_come_first else []
    return [*page.lines(look), [], *heading, *as_lines(first, look.width, look.now), *more]
