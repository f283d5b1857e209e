import sys

from pdseg_quant.cli import main

if __name__ == "__main__":
    sys.exit(main(["vis", *sys.argv[1:]]))
