"""Made-up event logs, in each form that HTCondor writes."""

import json

USAGE = "Usr 0 00:00:40, Sys 0 00:00:10"


def story(cluster=7, proc=0, peaks=(100, 250)):
    """One job that requests 1000 MiB and runs for 100 s, as (number, second, type, attributes)."""
    events = [(0, 0, "Submit", {"SubmitHost": "<127.0.0.1:1>"})]
    events += [(1, 10, "Execute", {"ExecuteHost": "<127.0.0.1:1>"})]
    events += [(6, 20, "JobImageSize", {"Size": mib << 10, "MemoryUsage": mib}) for mib in peaks]
    end = {"TerminatedNormally": True, "ReturnValue": 0, "RunRemoteUsage": USAGE}
    end |= {"MemoryUsage": peaks[-1], "RequestMemory": 1000, "Memory": 1024}
    return [(cluster, proc, *event) for event in [*events, (5, 110, "JobTerminated", end)]]


def classic(events, date="2026-03-01"):
    text = ""
    for cluster, proc, number, second, _, ad in events:
        text += f"{number:03} ({cluster:03}.{proc:03}.000) "
        text += f"{date} 10:{second // 60:02}:{second % 60:02} "
        if number in (0, 1):
            text += f"Job {('submitted from', 'executing on')[number]} host: <127.0.0.1:1>\n"
        elif number == 6:
            text += f"Image size of job updated: {ad['Size']}\n"
            text += f"\t{ad['MemoryUsage']}  -  MemoryUsage of job (MB)\n"
        elif number == 12:
            text += f"Job was held.\n\t{ad['HoldReason']}\n\tCode 34 Subcode 102\n"
        else:
            text += "Job terminated.\n\t(1) Normal termination (return value 0)\n"
            for kind in ("Run Remote", "Run Local", "Total Remote", "Total Local"):
                text += f"\t\t{USAGE}  -  {kind} Usage\n"
            for kind in (
                "Run Bytes Sent",
                "Run Bytes Received",
                "Total Bytes Sent",
                "Total Bytes Received",
            ):
                text += f"\t0  -  {kind} By Job\n"
            text += "\tPartitionable Resources :    Usage  Request Allocated\n"
            text += f"\t   Memory (MB)          : {ad['MemoryUsage']:8} {1000:8} {1024:9}\n"
        text += "...\n"
    return text


def ads(events):
    for cluster, proc, number, second, kind, ad in events:
        time = f"2026-03-01T10:{second // 60:02}:{second % 60:02}"
        head = {"MyType": f"{kind}Event", "EventTypeNumber": number, "EventTime": time}
        yield {**head, "Cluster": cluster, "Proc": proc, "Subproc": 0, **ad}


def as_json(events, indent=4):
    return "".join(json.dumps(ad, indent=indent) + "\n" for ad in ads(events))


def as_xml(events):
    def element(value):
        if isinstance(value, bool):
            return '<b v="t"/>'
        return (
            f"<i>{value}</i>"
            if isinstance(value, int)
            else f"<s>{value.replace('<', '&lt;').replace('>', '&gt;')}</s>"
        )

    rows = (
        "".join(f'    <a n="{k}">{element(v)}</a>\n' for k, v in ad.items()) for ad in ads(events)
    )
    return "".join(f"<c>\n{row}</c>\n" for row in rows)
