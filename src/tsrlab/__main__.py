"""`python -m tsrlab`, which is how torchrun starts it."""

import sys

from tsrlab.experiments.main import main

if __name__ == "__main__":
    sys.exit(main())
