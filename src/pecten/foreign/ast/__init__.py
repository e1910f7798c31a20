"""The view of an item that foreign attributes get. Its names are scallopy's.

`nodes` has the kinds of node, `items` builds them for declarations, and `rules` for heads, formulas and expressions.
"""

from pecten.foreign.ast.items import AstItem
from pecten.foreign.ast.nodes import (
    AstConstantNode,
    AstEnumNode,
    AstNode,
    AstStructNode,
    AstTypeNode,
    AstVariantNode,
    NodeLocation,
)
