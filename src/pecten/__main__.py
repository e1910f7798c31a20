import sys

from pecten.cli import main

sys.exit(main())
