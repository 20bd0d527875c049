"""What the plugin may do, and what it gives away, under an execute node's security."""

import pytest

from testbed.pool import CONFIG_DIR, wait_until

# On HTCondor 24 and later, get_htcondor lets anyone write. Sites still have the older rule.
STRICT = {"ALLOW_WRITE": "condor@$(TRUST_DOMAIN)", "ALLOW_DAEMON": "condor@$(TRUST_DOMAIN)"}
STRICT["ALLOW_ADMINISTRATOR"] = "root@* condor@$(TRUST_DOMAIN)"
STRICT["SEC_DEFAULT_AUTHENTICATION_METHODS"] = "IDTOKENS, FS"
OWN_LIST = {"ALLOW_WRITE_STARTD": STRICT["ALLOW_WRITE"]}

# This makes a network namespace that reaches the node from an address that is not the node's.
OTHER_HOST = """set -e; setsid -f unshare --net sleep 7777 &>/dev/null; sleep 1
pid=$(pgrep -fx 'sleep 7777'); ip link add eth0 type veth peer eth1 netns $pid
ip address add 192.0.2.1/24 dev eth0; ip link set eth0 up
nsenter -n -t $pid sh -c 'ip address add 192.0.2.7/24 dev eth1; ip link set eth1 up'"""


def may_write(pool, from_afar=False):
    """Of the users condor and submitter. The second of them has no business there."""
    startd = pool.run("head -1 $(condor_config_val STARTD_ADDRESS_FILE)")
    socket, host = (
        startd.rstrip(">").rpartition("sock=")[2],
        "192.0.2.1" if from_afar else "127.0.0.1",
    )
    there = "nsenter -n -t $(pgrep -fx 'sleep 7777') env _CONDOR_NETWORK_INTERFACE=192.0.2.7"
    ping = f"condor_ping -verbose -address '<{host}:9618?sock={socket}>' -type STARTD WRITE 2>&1"
    answers = [
        pool.attempt(f"{there if from_afar else ''} setpriv --reuid {user} {ping}").stdout
        for user in ("condor", "submitter")
    ]
    assert all("Authorized:" in answer or "DENIED" in answer for answer in answers), answers
    return ["DENIED" not in answer for answer in answers]


@pytest.mark.parametrize("name", ["ALLOW_WRITE", "STARTD.ALLOW_WRITE", "ALLOW_WRITE_STARTD"])
def test_only_the_hooks_user_from_its_own_host_gains_write_and_a_deny_wins(pool, name):
    pool.run(OTHER_HOST)
    pool.start(plugin=False, **{**STRICT, "ALLOW_WRITE": "*", name: STRICT["ALLOW_WRITE"]})
    assert may_write(pool) == [False, False]
    pool.install("--shed")
    pool.run("condor_reconfig")
    wait_until(lambda: may_write(pool) == [True, False])
    assert may_write(pool, from_afar=True) == [False, False]
    assert pool.attempt("setpriv --reuid condor condor_off -daemon startd").returncode
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")
    pool.set_available(100)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=30)

    pool.reconfigure(DENY_WRITE="condor@$(UID_DOMAIN)")
    wait_until(lambda: may_write(pool) == [False, False])
    wait_until(lambda: "shedding is slow" in str(pool.live("MemwatchProblem")))


@pytest.mark.parametrize(
    ("empty", "next_list"),
    [("ALLOW_WRITE_STARTD", "ALLOW_WRITE"), ("ALLOW_WRITE", "ALLOW_DEFAULT")],
)
def test_those_who_had_write_keep_it_where_a_list_expands_to_nothing(pool, empty, next_list):
    pool.start(plugin=False, **{**STRICT, empty: "$(NOT_SET)", next_list: "submitter@*"})
    assert may_write(pool) == [False, True]
    pool.install("--shed")
    pool.run("condor_reconfig")
    wait_until(lambda: may_write(pool) == [True, True])


@pytest.mark.parametrize("level", ["WRITE", "DEFAULT"])
def test_nothing_is_granted_where_anyone_can_claim_to_be_the_hook(pool, level):
    methods = {f"SEC_{level}_AUTHENTICATION_METHODS": "IDTOKENS, FS, CLAIMTOBE"}
    pool.install("--shed")  # and not by start(), which would wait for a push that is refused
    pool.start(plugin=False, **{**STRICT, "ALLOW_WRITE": "*", **methods}, **OWN_LIST)
    assert may_write(pool) == [False, False]
    wait_until(lambda: "CLAIMTOBE" in pool.attempt("condor_memwatch check").stdout)


@pytest.mark.core
def test_a_node_with_an_address_of_its_own_needs_no_further_step(pool):
    pool.run("ip link add eth0 type veth peer eth1; ip address add 192.0.2.7/24 dev eth0")
    pool.run("ip link set eth0 up; ip link set eth1 up; echo 192.0.2.7 node >/etc/hosts")
    pool.run(f"sed -i 's/^NETWORK_INTERFACE.*/NETWORK_INTERFACE = eth0/' {CONFIG_DIR}/10-pool")
    pool.start(flags="--shed", COLLECTOR_HOST="192.0.2.7", **STRICT)
    pool.set_available(100)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=30)
    assert pool.memwatch("check")["status"] == "OK"


@pytest.mark.parametrize("is_hidden", [False, True], ids=["open", "hidepid"])
def test_an_owners_program_is_named_only_to_those_who_could_see_it(pool, is_hidden):
    if is_hidden:
        pool.run("mount -o remount,hidepid=2,gid=$(id -g condor) /proc")
    pool.run("cp /share/hold /tmp/diary; setsid -f /tmp/diary mib=200 sleep=999 &>/dev/null")
    pool.start(MEMWATCH_DEBUG="true").set_available(100)
    wait_until(lambda: "diary" in pool.attempt("condor_memwatch incidents").stdout)
    wait_until(lambda: "held outside HTCondor" in pool.advertised("MemoryStarvedReason"))
    assert "diary" not in pool.run("condor_status -any -long; condor_memwatch pool node")
    readable = pool.attempt("grep -rls diary /var/log/condor /run/lock/condor", "submitter").stdout
    assert readable.split() == ([] if is_hidden else ["/var/log/condor/MemwatchJournal"])
    assert ("diary" in pool.run("condor_memwatch", "submitter")) != is_hidden
