import sys

from hacontroller.cli.main import main

sys.exit(main())
