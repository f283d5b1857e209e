"""Samples that report on, or break, the reader worker that loads them."""

import os
import signal
import sys
import time

import numpy as np


class Probe:
    def __init__(self, **faults):
        self.faults = {index: fault for fault, index in faults.items()}

    def __len__(self):
        return 1000

    def describe(self, index):
        return f"picture{index}.png"

    def load(self, epoch, index):
        match self.faults.get(index):
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(600)
            case "slow":
                time.sleep(0.1)
            case "bug":
                raise ZeroDivisionError("a bug")
            case "chatter":
                os.write(1, b"a decoder's remark\n")
        return {
            "ticket": np.array([epoch, index]),
            "pid": np.array(os.getpid()),
            "paddle": np.array("paddle" in sys.modules),
        }
