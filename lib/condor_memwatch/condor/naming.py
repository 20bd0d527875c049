"""The options that point HTCondor's tools at a schedd. Job numbers repeat from one to the next."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

# A host's main schedd is behind the shared port, and is called by the host's name.
_MAIN_SCHEDD = re.compile(r"<[^?]*:9618\?(?=.*\bsock=schedd(?:_|\b)).*\balias=([^&>]+)")


class ScheddName(NamedTuple):
    """With no name, this is the schedd that the tools ask by themselves."""

    name: str = ""  # This may be an address.
    pool: str = ""

    def command(self, tool: str, arguments: str) -> str:
        words = [tool]
        if self.name:
            # condor_qedit takes an address for a name, and condor_release does not.
            is_address = self.name.startswith("<") and tool == "condor_release"
            words += ["-addr" if is_address else "-name", shlex.quote(self.name)]
        if self.pool:
            words += ["-pool", shlex.quote(self.pool)]
        return " ".join([*words, arguments])


OWN_SCHEDD = ScheddName()


def name_in(address: str) -> str:
    """The schedd's name, if its address tells. Unlike the address, that outlasts a restart."""
    main = _MAIN_SCHEDD.match(address[:2000])
    return main[1] if main else address
