import sys

from pdseg_quant.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval_quant", *sys.argv[1:]]))
