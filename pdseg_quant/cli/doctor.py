"""Name the Paddle build, devices and runtimes here, and try a few steps of QAT on each device."""

from __future__ import annotations

import argparse

from pdseg_quant.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.workflows.doctor import examine

    failed = 0
    for finding in examine():
        failed += finding.fix is not None
        print(f"{'ok ' if finding.fix is None else 'FIX'} {finding.subject}: {finding.found}", flush=True)
        for line in (finding.fix or "").splitlines():
            print(f"    {line}", flush=True)
    if failed:
        raise RunError(f"{failed} finding{'s' * (failed > 1)} to fix.")
