from __future__ import annotations

import argparse

from ..agent import snapshot
from ..publish import classad
from ..sense.kernel import Kernel
from .terminal import print_json, warn


def run(options: argparse.Namespace) -> int:
    taken = snapshot.take(Kernel(options.root))
    for complaint in taken.complaints:
        warn(complaint)
    if options.json:
        print_json(taken.values)
    else:
        print(classad.plain_ad(taken.values), end="")
    return 0
