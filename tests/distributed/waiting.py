"""The command line, with rank 0 sleeping for DELAY seconds once in each of the places that PLACES names.

It notes in checked.RANK how many rows this rank has read for the data check.
"""

import os
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import support.tiny_model  # noqa: F401

from pdseg_quant.cli import main
from pdseg_quant.data.check import pairs
from pdseg_quant.engine import evaluation, stepper
from pdseg_quant.engine.hooks import saving

rank, places = os.environ.get("PADDLE_TRAINER_ID"), os.environ["PLACES"].split()


def delay(place, owner, name):
    function = getattr(owner, name)

    def slowly(*given, **options):
        if rank == "0" and place in places:
            places.remove(place)
            print(f"Sleeping in {place}", flush=True)
            time.sleep(float(os.environ["DELAY"]))
        return function(*given, **options)

    setattr(owner, name, slowly)


def counting(rows, *given, inspect=pairs.inspect_pairs, **options):
    with Path(f"checked.{rank}").open("a") as file:
        print(len(rows), file=file)
    return inspect(rows, *given, **options)


pairs.inspect_pairs = counting
delay("check", pairs, "inspect_pairs")
delay("step", stepper.Stepper, "_feeds")
delay("save", saving, "save_checkpoint")
delay("evaluation", evaluation, "_batches")
sys.exit(main())
