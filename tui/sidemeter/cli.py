"""Arguments only. Each command's module is imported when it runs, so that help and quick commands stay quick."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sidemeter.errors import SidemeterError, describe
from sidemeter.processes import for_good

_SPLITS = (
    *("agent", "session", "source", "model", "project", "day", "week", "month", "hour"),
    *("client", "account", "branch", "agent-type", "skill", "turn"),
)
_FILTERS = ("client", "account", "project", "session", "agent", "branch", "model", "agent-type", "skill", "turn")
_EXAMPLES = """examples:
  sidemeter demo                    see it work on a simulated fleet
  sidemeter setup                   connect Claude Code, once; or name another client
  sidemeter                         watch, in a side terminal
  sidemeter stop --idle 5m          stop the agents idle for five minutes
  sidemeter why yesterday           what made it expensive
  sidemeter report --by agent --since yesterday --until yesterday
  sidemeter report --by turn --session api-ee --since tuesday"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


def _add_debug_file(parser: argparse.ArgumentParser) -> None:
    # Suppressed defaults let an option come before or after the command's name.
    text = "also read this Claude Code debug log"
    parser.add_argument("--debug-file", action="append", metavar="PATH", default=argparse.SUPPRESS, help=text)


def _add_all_accounts(parser: argparse.ArgumentParser) -> None:
    text = "cover every stored folder, whatever CLAUDE_CONFIG_DIR or its like names"
    parser.add_argument("--account", choices=("all",), type=str.lower, default=argparse.SUPPRESS, help=text)


def _add_collecting(parser: argparse.ArgumentParser) -> None:
    _add_all_accounts(parser)
    _add_debug_file(parser)
    for option, metavar, text in (
        ("--listen", "ADDRESS", "also take telemetry on this address; needs a token in SIDEMETER_TOKEN"),
        ("--forward", "URL", "relay telemetry, unchanged, to this OTLP/HTTP endpoint"),
    ):
        parser.add_argument(option, metavar=metavar, default=argparse.SUPPRESS, help=text)


def _add_query(parser: argparse.ArgumentParser, default: str | None = None, names: Sequence[str] = _FILTERS) -> None:
    text = f"today, yesterday, 7d, 2h or a date, in local time (default: {default or 'all time'})"
    parser.add_argument("--since", metavar="WHEN", default=default, help=text)
    parser.add_argument("--until", metavar="WHEN", help="likewise; a day is included whole")
    filters = parser.add_argument_group("filters", "Each takes a name as shown, an id, or the start of just one.")
    for name in names:
        text = (
            "only this folder's, or `all` to reach past CLAUDE_CONFIG_DIR"
            if name == "account"
            else f"only this {name}'s"
        )
        filters.add_argument(f"--{name}", metavar="NAME", help=text)
    parser.set_defaults(filters=names)


def build_parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    description = "A live spend monitor for coding agents. With no command, the live screen."
    parser = _Parser(prog="sidemeter", description=description, epilog=_EXAMPLES, formatter_class=raw)
    parser.add_argument("--version", action="store_const", dest="run", const="about.version", help="print the version")
    parser.set_defaults(run="watch.watch")
    _add_collecting(parser)
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(name: str, module: str, text: str, example: str = "") -> argparse.ArgumentParser:
        epilog = f"example:\n  sidemeter {name} {example}" if example else None
        added = commands.add_parser(name, help=text, description=text, epilog=epilog, formatter_class=raw)
        added.set_defaults(run=f"{module}.{name}")
        return added

    command("demo", "watch", "the live screen on a simulated fleet; touches nothing of yours")
    serve = command("serve", "serve", "collect and raise alerts without a screen", "--forward http://localhost:14318")
    _add_collecting(serve)
    text = "end after an upgrade or a change to the config, for a service manager to start it again"
    serve.add_argument("--exit-on-change", action="store_true", help=text)

    report = command("report", "reports", "print spend as a table, JSON or CSV", "--by project --since 7d --csv")
    report.add_argument(
        "--by", choices=_SPLITS, default="day", metavar="SPLIT", help=f"{', '.join(_SPLITS)} (default: day)"
    )
    _add_query(report)
    formats = report.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print CSV")
    misses = command("misses", "reports", "list cache misses with their causes and remedies", "--since today")
    _add_query(misses)
    why = command("why", "reports", "why a day, session or turn cost what it did", "yesterday")
    why.add_argument("day", nargs="?", metavar="DAY", help="default: today, or all of a --session, --agent or --turn")
    _add_query(why)
    tools = command("tools", "reports", "what each tool's results cost to carry", "--since 7d")
    _add_query(tools)
    limits = command("limits", "reports", "plan limits: will they last, and who used them", "--json")
    _add_query(limits, "7d", names=("account",))
    advice = command("advice", "reports", "what to change, ranked by dollars saved", "--since 7d")
    _add_query(advice, "30d")
    context = command("context", "reports", "what fills a session's context", "'Checkout clean-up'")
    context.add_argument(
        "session", nargs="?", metavar="SESSION", help="an id, a name or the start of one (default: the latest)"
    )
    agents = command("agents", "agents", "the live tree: what is running, its state and its cost", "--json")
    status = command("status", "status", "one line for tmux or a status line", "--session -")
    status.add_argument("--session", metavar="ID", help="one session's line; - takes it from a status line's JSON")
    for each in (misses, why, tools, limits, advice, context, agents, status):
        each.add_argument("--json", action="store_true", help="print JSON")
    for each in (report, misses, why, tools, limits, advice, context):
        _add_debug_file(each)

    stop = command(
        "stop",
        "stop",
        "stop agents, teammates, workflows, loops, or sessions with no terminal",
        "'Wait for release build' --yes",
    )
    stop.add_argument("ids", nargs="*", metavar="ID", help="a key or name from `sidemeter agents`, or its start")
    stop.add_argument(
        "--idle", nargs="?", const="", metavar="DURATION", help="every idle agent, or those idle this long"
    )
    setup = command("setup", "connect", "connect a client, for its telemetry and to stop its agents", "codex --dry-run")
    text = "claude-code (the default), codex, opencode or gemini"
    setup.add_argument("clients", nargs="*", metavar="CLIENT", help=text)
    setup.add_argument("--service", action="store_true", help="keep `serve` running from login onwards")
    setup.add_argument("--undo", action="store_true", help="remove what setup added")
    for each in (context, agents, status, stop):
        _add_all_accounts(each)
    for each in (stop, setup):
        each.add_argument("-y", "--yes", action="store_true", help="do not ask")
        each.add_argument("-n", "--dry-run", action="store_true", help="only show what would happen")
    command("doctor", "connect", "check the connection, and say how to mend it")
    completion = command("completion", "about", "print a shell completion script", "bash >> ~/.bash_completion")
    completion.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        sys.exit("sidemeter: cannot write the output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        return _run(arguments)
    except SidemeterError as error:
        print(f"sidemeter: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as into `head`
        _discard_output()
        return 141
    except OSError as error:
        _discard_output()
        print(f"sidemeter: {error.filename or 'cannot go on'}: {error.strerror or describe(error)}", file=sys.stderr)
        return 1


def _run(arguments: Sequence[str] | None) -> int:
    parser = build_parser()
    defaults = argparse.Namespace(debug_file=[], listen=None, forward=None, account=None, parser=parser)
    try:
        options = parser.parse_args(arguments, defaults)
        module, _, function = options.run.partition(".")
        with for_good():
            command = getattr(importlib.import_module(f"sidemeter.commands.{module}"), function)
        status: int = command(options)
    finally:
        sys.stdout.flush()
    gc.freeze()  # the exit need not search it for cycles either
    return status


def _discard_output() -> None:
    """Or Python would try to write it again at exit, and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
