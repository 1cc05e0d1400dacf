"""Starts the action."""

import os
import sys

from ci_eval.action.main import main

if __name__ == "__main__":
    sys.exit(main(os.environ))
