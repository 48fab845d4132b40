"""`python -m jupyter_hangwatch` is the `hangwatch` command."""

import sys

from .cli import main

sys.exit(main())
