import sys

from jaxstaghunt.cli import main

sys.exit(main())
