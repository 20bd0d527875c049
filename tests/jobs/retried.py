"""The log of a job that was held for memory, and then finished."""

from jobs.stories import (
    end,
    execute,
    grow,
    hold_for_memory,
    log,
    release,
    submit,
)

STORY = [submit(), execute(128), grow(200), hold_for_memory(), release(), execute(512), end(210)]
WHOLE = log(*STORY)


def endings(record):
    return [(run.limit_mib, run.ending) for run in record.runs]
