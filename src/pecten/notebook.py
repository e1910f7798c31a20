"""The `%%pecten` cell magic, which `%load_ext pecten` adds to IPython and Jupyter."""

import sys
import warnings
from typing import Any

from IPython.core import magic, magic_arguments
from IPython.core.error import UsageError
from IPython.display import display

from pecten.context import outputs
from pecten.context.context import ScallopContext
from pecten.errors import PectenError, PectenWarning


@magic.magics_class
class PectenMagics(magic.Magics):
    @magic_arguments.magic_arguments()
    @magic_arguments.argument("-p", "--provenance", help="by default auto if there are probabilities, else unit")
    @magic_arguments.argument("-k", "--top-k", type=int, help="proofs kept by top-k")
    @magic_arguments.argument("-c", "--context", metavar="NAME", help="start from a copy of this context")
    @magic_arguments.argument("-o", "--out", metavar="NAME", help="keep the evaluated context in this variable")
    @magic.cell_magic
    def pecten(self, line: str, cell: str) -> None:
        """Run the cell as a program and show its outputs. It changes no context, so it can be run again."""
        arguments, variables = magic_arguments.parse_argstring(self.pecten, line), self.shell.user_ns
        base = variables.get(arguments.context) if arguments.context else ScallopContext()
        if not isinstance(base, ScallopContext):
            raise UsageError(f"`{arguments.context}` is not a pecten context")
        try:
            with warnings.catch_warnings(action="always", category=PectenWarning):
                warnings.showwarning = lambda message, *_, **__: print(f"[Warning] {message}", file=sys.stderr)
                ctx = base.clone(arguments.provenance, arguments.top_k)
                queried = ctx.add_item(cell)
                new = [name for name in ctx.relations() if not base.has_relation(name)]
                names = sorted(set(queried or new or ctx.output_relations()))
                if arguments.out or not queried:
                    outputs.ask_for(ctx, ctx.relations() if arguments.out else names)
                ctx.run()
                relations = outputs.deliver(ctx, names)
        except PectenError as error:
            raise UsageError(str(error)) from None  # IPython shows this without a traceback.
        if arguments.out:
            variables[arguments.out] = ctx
        for relation in relations:
            display(relation)


def load_ipython_extension(shell: Any) -> None:
    shell.register_magics(PectenMagics)
