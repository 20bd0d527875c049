"""Reads journals as `incidents` does."""

import math
import os

from condor_memwatch.admin import incidents
from condor_memwatch.admin.journals import Journals, temporary_database
from condor_memwatch.condor.streams import Listener


def read(path):
    """The entries, the incidents and the warnings."""
    with temporary_database() as database:
        journals = Journals(database, listener := Listener())
        if os.path.isdir(path):
            journals.add_folder(str(path))
        else:
            journals.add_file(str(path), str(path))
        entries = list(journals.entries(list(journals.keys())))
        return entries, list(incidents.within(journals, -math.inf, math.inf)), listener.warnings
