"""The files of a new plugin package."""

import keyword
import re
import sys
from pathlib import Path

from pecten.errors import data_error
from pecten.plugins.registry import ENTRY_POINT_GROUP
from pecten.runtime.files import atomic_write

_PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "0.1.0"
dependencies = ["pecten"]

[project.entry-points."{group}"]
{module} = "{module}:{plugin}"

[tool.hatch.build.targets.wheel]
packages = ["src/{module}"]
"""

_CODE = '''\
"""A plugin for pecten."""

import pecten


class {plugin}(pecten.Plugin):
    greeting = "Hello"

    def setup_argparse(self, parser):
        parser.add_argument("--{option}-greeting", default=self.greeting)

    def configure(self, args=None, unknown_args=()):
        self.greeting = (args or {{}}).get("{module}_greeting", self.greeting)

    def load_into_ctx(self, ctx):
        @pecten.foreign_function(name="{module}_greet")
        def greet(name: str) -> str:
            return f"{{self.greeting}}, {{name}}!"

        ctx.register_foreign_function(greet)
'''

_README = """\
# {name}

    pip install --editable .
    pecten run example.scl --{option}-greeting Welcome
"""


def create_plugin(name: str, parent: Path) -> Path:
    """Write the package into a new folder in `parent`, and return that folder."""
    module = name.lower().replace("-", "_")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or keyword.iskeyword(module):
        raise data_error("bad-name", f"{name!r} cannot name a package", "use letters, digits and `-`, as in `my-tools`")
    if module == "pecten" or module in sys.stdlib_module_names:
        raise data_error("bad-name", f"`{module}` is already a module", f"try `pecten-{name}`")
    plugin = module.title().replace("_", "").removesuffix("Plugin") + "Plugin"
    names = {"name": name, "module": module, "plugin": plugin, "option": module.replace("_", "-")}
    files = {
        "pyproject.toml": _PROJECT,
        "README.md": _README,
        "example.scl": 'rel greeting(${module}_greet("world"))\n',
        f"src/{module}/__init__.py": _CODE,
    }
    folder = parent / name
    if folder.exists():
        raise data_error("exists", f"{folder} already exists", "choose another name, or move it away")
    (folder / "src" / module).mkdir(parents=True)
    for path, template in files.items():
        with atomic_write(folder / path) as file:
            file.write(template.format(group=ENTRY_POINT_GROUP, **names).encode())
    return folder
