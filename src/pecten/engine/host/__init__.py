"""What the machine leaves to Python: interned values, foreign code and new inputs.

`dispatch` reads a request from the machine's registers, and hands it to `functions`, `predicates` or `draws`.
`tags` makes inputs of the tags that predicates give.
"""

from pecten.engine.host.dispatch import Host
