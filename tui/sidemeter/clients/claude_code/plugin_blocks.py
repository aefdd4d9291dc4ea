"""The settings under which Claude Code does not load the plugin. It says nothing of most of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.settings import Settings, managed_settings, read_settings

_OUR_SOURCE = {"source": "skills-dir"}
_AS_WRITTEN = '{"source": "skills-dir"}'
_MODS_ONLY = ("pluginConfigs", "cc-plugin-sec-default@builtin", "options", "allowManagedModsOnly")


class Block(NamedTuple):
    cause: str
    remedy: str


def plugin_blocks(claude: Folder) -> Iterator[Block]:
    own = read_settings(claude.settings)
    if own.values.get("disableAllHooks"):
        yield Block(_cause("disableAllHooks", own), "Remove disableAllHooks.")
    for managed in managed_settings(claude.path):
        for key, change in _policies_against(managed.values):
            yield Block(_cause(key, managed), f"Ask your administrator to {change} {key}.")


def _cause(key: str, settings: Settings) -> str:
    return f"{key} in {settings.path} keeps it from loading"


def _policies_against(values: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key, and the change that it needs."""
    for path in (("disableAllHooks",), ("allowManagedHooksOnly",), ("strictPluginOnlyCustomization",), _MODS_ONLY):
        if _at(values, path):
            yield path[-1], "remove"
    for key in ("strictKnownMarketplaces", "allowedMarketplaces"):
        if isinstance(values.get(key), list) and _OUR_SOURCE not in values[key]:
            yield key, f"add {_AS_WRITTEN} to"
    blocked = values.get("blockedMarketplaces")
    if isinstance(blocked, list) and _OUR_SOURCE in blocked:
        yield "blockedMarketplaces", f"remove {_AS_WRITTEN} from"


def _at(value: object, path: tuple[str, ...]) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
