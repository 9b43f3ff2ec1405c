import sys

from opsdk.cli import main

sys.exit(main())
