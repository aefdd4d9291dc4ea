"""`--version` and `completion`."""

from argparse import Namespace
from importlib import metadata

import shtab


def version(_: Namespace) -> int:
    print("sidemeter", metadata.version("sidemeter"))
    return 0


def completion(options: Namespace) -> int:
    print(shtab.complete(options.parser, options.shell))
    return 0
