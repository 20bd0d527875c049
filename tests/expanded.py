"""Our config files as HTCondor's own parser expands them, and a slot's ad made from the result."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import classad2

from condor_memwatch.condor.ads import htcondor2
from testbed.roots import CHECKOUT, as_numbers

CONFIG = CHECKOUT / "condor_config.d"
ROUNDING = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"


def macros(site="", late="", without=(), version=None):
    """Every macro that we set or use, with `site` read before our files and `late` after.

    The version of HTCondor is that of the bindings, unless another is given.
    """
    with tempfile.TemporaryDirectory() as scratch:
        ignore = shutil.ignore_patterns(*without)
        folder = Path(shutil.copytree(CONFIG, f"{scratch}/config.d", ignore=ignore))
        for path in folder.iterdir() if version else ():
            path.write_text(_as_read_by(version, path.read_text()))
        (folder / "50-site").write_text(f"{site}\n")
        (folder / "zzz-late").write_text(f"{late}\n")
        Path(scratch, "main").write_text(f"LOCAL_CONFIG_DIR = {folder}\n")
        text = "".join(path.read_text() for path in folder.iterdir())
        names = {
            *re.findall(r"(?m)^ *([\w.]+) @?=", text),
            "SYSTEM_STARTD_ATTRS",
            "START",
            ROUNDING,
        }
        names |= {"CLAIM_WORKLIFE"}
        with mock.patch.dict(os.environ, CONDOR_CONFIG=f"{scratch}/main"):
            htcondor2.reload_config()
        found = {n.upper(): _text(htcondor2.param[n]) for n in names if n in htcondor2.param}
    htcondor2.reload_config()
    return found | {"CONDOR_VERSION": version or htcondor2.param["CONDOR_VERSION"]}


def _as_read_by(version, text):
    def decide(test):
        return f"if {as_numbers(version) >= as_numbers(test[1])}"

    return re.sub(r"(?m)if version >= (\S+)$", decide, text.replace("$(CONDOR_VERSION)", version))


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def now():
    """By the clock of ClassAds, which begins each second a few milliseconds after Python's."""
    return classad2.ExprTree("time()").eval()


def old_syntax(text):
    """SlotEval exists only in the startd. With one slot, it is the same as its second argument."""
    return classad2.parseOne(
        text.replace("SlotEval(", "ifThenElse(false, "), classad2.ParserType.Old
    )


def slot_ad(config, printed="", **attributes):
    """As the startd builds it: from its config, and from the ads of the gate and the hook."""
    names = [*config.get("SYSTEM_STARTD_ATTRS", "").split(), "CLAIM_WORKLIFE"]
    ad = old_syntax("\n".join(f"{n} = {config[n.upper()]}" for n in names if n.upper() in config))
    ad["START"] = classad2.ExprTree(config["START"] + "\n")  # It may end in a comment.
    clauses = [*config.get("SLOT_REQUIREMENTS_CLAUSES", "").split(), "START"]
    ad["Requirements"] = classad2.ExprTree(" && ".join(clauses))
    ad.update(attributes)
    if "MEMWATCH_GATE" in config.get("STARTD_CRON_JOBLIST", ""):
        printed = f"{config['_MEMWATCH_GATE_ADS']}\n{printed}"
    for text in re.split(r"(?m)^-.*\n", printed)[:-1]:
        part = old_syntax(text)
        condition = part.lookup("SlotMergeConstraint") if "SlotMergeConstraint" in part else None
        if condition is None or condition.eval(part, ad) is True:
            ad.update({name: part.lookup(name) for name in part if name not in attributes})
    return ad
