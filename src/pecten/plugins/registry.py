"""A set of plugins that are configured and loaded together."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pecten.context.context import ScallopContext
from pecten.errors import Diagnostic, data_error, warn
from pecten.plugins.plugin import NO_ARGUMENTS, Plugin
from pecten.plugins.standard import CmdArgPlugin, PyEvalPlugin

ENTRY_POINT_GROUP = "scallop.plugin"


class PluginRegistry:
    """`filter` tests the names of entry points. Without `read_cmd_args`, the standard plugins lack `@cmd_arg`."""

    def __init__(
        self,
        load_stdlib: bool = False,
        load_from_entry_points: bool = False,
        read_cmd_args: bool = True,
        filter: Callable[[str], bool] | None = None,
        allow_py_eval: bool = False,
    ) -> None:
        self.plugins: dict[str, Plugin] = {}
        self.read_cmd_args = read_cmd_args
        self.filter = filter
        self.allow_py_eval = allow_py_eval
        if load_stdlib:
            self.load_stdlib()
        if load_from_entry_points:
            self.load_plugins_from_entry_points()

    def load_plugin(self, plugin: Plugin, overwrite: bool = False) -> None:
        """A plugin whose name is taken is left out, unless `overwrite` is set."""
        if not isinstance(plugin, Plugin):
            raise data_error("bad-plugin", f"{plugin!r} is not a plugin", "pass an instance of a subclass of `Plugin`")
        present = self.plugins.get(plugin.name)
        if overwrite or present is None:
            self.plugins[plugin.name] = plugin
        elif type(present) is not type(plugin):
            message = f"a plugin named `{plugin.name}` is already loaded, so the new one is left out"
            warn(Diagnostic("plugin-twice", message, None, "rename one, or pass `overwrite=True`"))

    def load_stdlib(self) -> None:
        """Load the plugins for `@cmd_arg` and `@py_eval`."""
        if self.read_cmd_args:
            self.load_plugin(CmdArgPlugin())
        self.load_plugin(PyEvalPlugin(self.allow_py_eval))

    def load_plugins_from_entry_points(self) -> None:
        """Load the installed plugins. One that is broken is reported, and does not stop the others."""
        from importlib import metadata

        for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
            if self.filter is None or self.filter(entry.name):
                try:
                    found = entry.load()
                    self.load_plugin(found if isinstance(found, Plugin) else found())
                except Exception as error:
                    message = f"cannot load the plugin `{entry.name}` from {entry.value}: {error!r}"
                    hint = "repair or uninstall its package"
                    if isinstance(error, ModuleNotFoundError) and error.name == "scallopy":
                        hint = "it was written for Scallop; call `pecten.install_as_scallopy()` before loading it"
                    warn(Diagnostic("bad-plugin", message, None, hint))

    def remove_all_plugins(self) -> None:
        """Forget every plugin. Contexts keep what was loaded into them."""
        self.plugins.clear()

    def loaded_plugins(self) -> list[str]:
        """The plugins' names, in the order in which they were loaded."""
        return list(self.plugins)

    def dump_loaded_plugins(self) -> None:
        """Print the plugins' names."""
        print("Loaded plugins:", ", ".join(self.plugins) or "none")

    def setup_argument_parser(self, parser: argparse.ArgumentParser) -> None:
        """Let each plugin add its command-line options to `parser`."""
        for plugin in self.plugins.values():
            plugin.setup_argparse(parser)

    def configure(
        self, args: Mapping[str, Any] | argparse.Namespace = NO_ARGUMENTS, unknown_args: Sequence[str] = ()
    ) -> None:
        """Give each plugin the parsed options as a dictionary, and the arguments that no option took."""
        for plugin in self.plugins.values():
            plugin.configure(dict(args if isinstance(args, Mapping) else vars(args)), list(unknown_args))

    def load_into_ctx(self, ctx: ScallopContext) -> None:
        """Let each plugin add its callbacks and program text to `ctx`."""
        for plugin in self.plugins.values():
            plugin.load_into_ctx(ctx)

    def unread_arguments(self) -> list[str]:
        """The unknown arguments that no `@cmd_arg` of the programs loaded so far has taken."""
        readers = [plugin for plugin in self.plugins.values() if isinstance(plugin, CmdArgPlugin)]
        return [argument for reader in readers for argument in reader.unread()]
