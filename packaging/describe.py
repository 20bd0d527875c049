"""describe.py man|bash|zsh: prints the manual page or a completion script, from the parser."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

from condor_memwatch import __version__
from condor_memwatch.cli import arguments

PATHS = {"DIR": shtab.DIRECTORY, **dict.fromkeys(("FILE", "JOB|FILE", "JOURNAL"), shtab.FILE)}


def with_commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from action.choices.values()


def manual_page(parser: argparse.ArgumentParser) -> str:
    page = Manpage(parser, format="single-commands-section")
    page.description = "make a node's real memory part of HTCondor's match"
    page.source, page.manual = f"condor-memwatch {__version__}", "User Commands"
    page.parse_include(Path(__file__).with_name("manual-sections.man"))
    for command in with_commands(parser):
        # A command's summary is already there. The examples must not be filled into a paragraph.
        summary = parser.description if command is parser else ""
        command.description = f"{summary}\n.PP\n.nf\n{command.epilog}\n.fi".lstrip()
        command.epilog = None
    return str(page)


def completion(parser: argparse.ArgumentParser, shell: str) -> str:
    for command in with_commands(parser):
        for action in command._actions:
            if action.metavar in PATHS:
                vars(action)["complete"] = PATHS[str(action.metavar)]
    return str(shtab.complete(parser, shell))


if __name__ == "__main__":
    kind, parser = sys.argv[1], arguments.parser()
    print(manual_page(parser) if kind == "man" else completion(parser, kind))
