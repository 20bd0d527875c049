"""What HTCondor's config means for the plugin."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..errors import MemwatchError
from ..files import read_bounded
from ..linux import numa, processes
from ..linux.cgroup import Placement
from ..linux.kernel import Kernel
from ..linux.node import Confinement, NodeSensor
from . import settings, tools
from .settings import Settings
from .tools import Tools

MAIN_FILE = "zz-memwatch.conf"
_GATE_PARTS = ("gate", "recheck")
_PARTS = sorted((*_GATE_PARTS, "lend", "pss", "shed", "usage", "versions"))
PARTS = tuple(f"zz-memwatch.{part}.conf" for part in _PARTS)

NO_GRANT = "the hook is granted no WRITE, since any process could pass for it by CLAIMTOBE"

_ORDER_MARK = "firstupdatememwatchorder"
_TEMPLATE_PREFIX = "_MEMWATCH_TEMPLATE_"
_SHEDDING_POLICY = (
    "(PREEMPT|KILL|WANT_SUSPEND|WANT_VACATE)(_VANILLA)?|WANT_HOLD(_REASON|_SUBCODE)?"
    "|MAXJOBRETIREMENTTIME"
)
_CLAUSES = "SLOT_REQUIREMENTS_CLAUSES"
_MACROS = (
    f"_?MEMWATCH_.*|{tools.EXECUTE_FOLDERS}|(SLOT_TYPE_[0-9]+_)?({_CLAUSES}|{_SHEDDING_POLICY})"
    "|LOCK|LOG|LOCAL_CONFIG_DIR|(DETECTED_)?MEMORY|CONDOR_VERSION|BASE_CGROUP|FULL_HOSTNAME"
    "|STARTD|STARTER|BIN|STARTD_(ADDRESS_FILE|CRON_JOBLIST|LOG|NAME)|SYSTEM_STARTD_(JOB_)?ATTRS"
)
# The commands need this where our config is not installed, so it cannot be with the other versions.
_CGROUPS_BESIDE_DAEMONS = [23, 8, 1]
_REFUSED = "the startd refuses the hook's condor_update_machine_ad"


class Config:
    def __init__(self, macros: Mapping[str, str]) -> None:
        def get(name: str) -> str:
            return macros.get(name, "")

        def seconds(name: str, default: int) -> int:
            return int(get(name)) if get(name).isdecimal() else default

        def is_true(name: str) -> bool:
            return get(f"_MEMWATCH_{name}") == "true"

        self._macros = macros
        self.startd_name = _startd_name(get("STARTD_NAME"), get("FULL_HOSTNAME"))
        self.startd_attrs = re.findall(r"\w+", get("SYSTEM_STARTD_ATTRS"))
        self.memory_is_set = get("MEMORY") not in ("", "0", get("DETECTED_MEMORY"))
        self.base_cgroup = macros.get("STARTER.BASE_CGROUP", get("BASE_CGROUP")).strip("/")

        self.config_folders = re.findall(r"[^,\s]+", get("LOCAL_CONFIG_DIR"))
        self.execute_folders = tools.execute_folders(macros)
        self.log_folder, self.startd_log = get("LOG"), get("STARTD_LOG")
        self.state_folder = f"{get('LOCK')}/memwatch"
        # These are what runs between an order to shed a job and the job's end.
        self.programs = [get("STARTD"), get("STARTER"), f"{get('BIN')}/condor_update_machine_ad"]
        self.python, self.hooks_folder = get("MEMWATCH_PYTHON"), get("MEMWATCH_HOOKS")

        # A site may write these as any expression, so zz-memwatch.conf has HTCondor evaluate them.
        self.sandboxes_are_nested = is_true("NESTED_SCRATCH")
        self.uses_htcondors_pss = is_true("USE_PSS")
        self.offers_more_than_ram = is_true("OFFERS_MORE")
        self.polling_interval_s = seconds("_MEMWATCH_POLLING_INTERVAL", 5)
        self.update_interval_s = seconds("_MEMWATCH_UPDATE_INTERVAL", 300)

        # The config works these out from the version.
        self.version = get("CONDOR_VERSION")
        self.ignores_cron_push = is_true("NO_PUSH")
        self.can_push_one_slot = is_true("PUSHES_ONE_SLOT")
        self.gate_lags = is_true("GATE_LAGS")
        self.has_cache_in_image_size = is_true("CACHE_IN_IMAGE_SIZE")
        self._has_clauses = is_true("HAS_CLAUSES")
        self.withholds_grant = macros.get("_MEMWATCH_MAY_GRANT_TEXT", "true") != "true"

        self.templates = {
            name.removeprefix(_TEMPLATE_PREFIX): text
            for name, text in macros.items()
            if name.startswith(_TEMPLATE_PREFIX)
        }
        self.is_installed = "MEMWATCH_HOOKS" in macros
        missing = [part for part in _PARTS if not is_true(f"HAS_{part.upper()}_FILE")]
        self.missing_parts = [f"zz-memwatch.{part}.conf" for part in missing]
        self.has_gate = not set(missing) & set(_GATE_PARTS)
        self.can_shed = "ORDERS" in self.templates  # zz-memwatch.shed.conf adds this when it is on.
        self.can_lend = "WHENRECALLED" in self.templates  # zz-memwatch.lend.conf does likewise.
        self.tells_job_pids = "jobpid" in get("SYSTEM_STARTD_JOB_ATTRS").lower()

    @staticmethod
    def read(tools: Tools) -> Config:
        return Config(tools.macros(_MACROS))

    def settings(self, ram_mib: int | None = None) -> tuple[Settings, list[str]]:
        """The MEMWATCH_* settings, and a message for each one that is ignored."""
        return settings.parse(self._macros, ram_mib)

    def fill(self, template: str, **blanks: str) -> str:
        """One of the config's expressions, with each <blank> filled in."""
        return re.sub(r"<(\w+)>", lambda blank: blanks[blank[1]], self.templates[template.upper()])

    def text_of(self, macro: str) -> str:
        return self._macros.get(macro, "")

    def confinement(
        self, kernel: Kernel, startd_pid: int | None, limits_of: int | str
    ) -> Confinement | None:
        """What may keep the jobs from some memory. None if the admin wants the whole host."""
        if not self.settings()[0].use_cgroup_limit:
            return None
        # Only a startd that root runs makes cgroups. Any other's jobs stay in its own.
        placement = None
        if self.base_cgroup and startd_pid and processes.real_uid(kernel, startd_pid) == 0:
            version = list(map(int, re.findall(r"\d+", self.version)))
            placement = Placement(self.base_cgroup, version >= _CGROUPS_BESIDE_DAEMONS)
        return Confinement(limits_of, placement, numa.bound_nodes(kernel, limits_of))

    def settings_for(self, node: NodeSensor) -> tuple[Settings, list[str]]:
        """The same as `settings`, where a size may be given as a share of this node's RAM."""
        return self.settings(node.read().ram_mib)

    def startd_address(self) -> str:
        path = self._macros.get("STARTD_ADDRESS_FILE", "")
        try:
            return read_bounded(path).partition("\n")[0].strip()
        except OSError as error:
            raise MemwatchError(f"no startd address in {path}: {error.strerror}") from None

    @property
    def lack_of_files(self) -> str:
        """The problem of a config that lacks some of our files."""
        names = ", ".join(self.missing_parts)
        return f"the config lacks {names}: run condor_memwatch install, and reconfig"

    @property
    def push_refusal(self) -> str:
        """Why the startd refuses the hook's push, if it does, and what to do."""
        if self.withholds_grant:
            return f"{_REFUSED}: {NO_GRANT}; take CLAIMTOBE out of SEC_WRITE_AUTHENTICATION_METHODS"
        return f"{_REFUSED}; let the hook's user through DENY_WRITE and ALLOW_WRITE_STARTD"

    def overwritten_lists(self, chosen: Settings) -> list[str]:
        """The lists that the hook or the gate must be in, and that a later file has replaced."""
        jobs, attribute = r"\bmemwatch\b", "memoryheadroom"
        if self._macros.get("_MEMWATCH_GATE_IS_ON") == "true" and not chosen.publish_only:
            jobs, attribute = rf"^(?=.*{jobs}).*\bmemwatch_gate\b", "memwatchgate"
        found = self._macros_lacking("STARTD_CRON_JOBLIST", jobs, or_empty=True)
        found += self._macros_lacking("SYSTEM_STARTD_ATTRS", attribute, or_empty=True)
        if attribute == "memwatchgate" and self._has_clauses:
            found += self._macros_lacking(_CLAUSES, attribute, or_empty=True)
        return found

    def policies_without_shedding(self) -> list[str]:
        return self._macros_lacking(_SHEDDING_POLICY, _ORDER_MARK)

    def _macros_lacking(self, names: str, mark: str, or_empty: bool = False) -> list[str]:
        """The macros that some slot goes by, and that a later file has rid of our addition."""
        return [
            name
            for name, text in self._macros.items()
            if re.fullmatch(rf"(STARTD\.|SLOT_TYPE_\d+_)?({names})", name)
            and f"STARTD.{name}" not in self._macros
            and (text or or_empty)
            and not re.search(mark, text.lower())
        ]

    def problems(self, chosen: Settings) -> list[str]:
        """The ways in which the config has turned part of the plugin off."""
        found = [f"{name} is overwritten" for name in self.overwritten_lists(chosen)]
        if self.missing_parts:
            return [self.lack_of_files, *found]
        too_late = f"set it before {MAIN_FILE} is read"
        if chosen.shed == "true" and chosen.publish_only:
            found.append("publish-only evicts nothing, so MEMWATCH_SHED = true is a dry run")
        elif chosen.sheds and not self.can_shed:
            found.append(f"MEMWATCH_SHED is a dry run: {too_late}")
        elif chosen.sheds:
            found += [f"{name} drops shedding" for name in self.policies_without_shedding()]
        if chosen.lend == "true" and chosen.publish_only:
            found.append("publish-only lends nothing, so MEMWATCH_LEND is off")
        elif chosen.lends and not self.can_lend:
            found.append(f"MEMWATCH_LEND is off: {too_late}")
        return found

    def in_effect(self, chosen: Settings) -> Settings:
        """The settings, less any feature whose file is missing or was read before it was on."""
        if chosen.sheds and not self.can_shed:
            chosen = chosen._replace(shed="dry-run")
        if chosen.lend == "true" and not self.can_lend:
            chosen = chosen._replace(lend="false")
        return chosen


def _startd_name(configured: str, host: str) -> str:
    """What follows `slot1@` in the slots' names."""
    if "@" in configured:
        return configured
    return host if configured in ("", host, host.partition(".")[0]) else f"{configured}@{host}"
