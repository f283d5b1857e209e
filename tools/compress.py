import sys

from pdseg_quant.cli import main

if __name__ == "__main__":
    sys.exit(main(["compress", *sys.argv[1:]]))
