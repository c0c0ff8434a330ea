import sys

from surrogatelib.cli import main

sys.exit(main())
