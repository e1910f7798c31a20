import sys

from pecten.cli import start

sys.exit(start())
