import sys

from pdseg_quant.cli import main

sys.exit(main())
