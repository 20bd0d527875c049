# Sourced by run.sh: the config of a one-node pool, a user "submitter", and our package.
echo '127.0.0.1 node localhost' >/etc/hosts
[[ ! -e /share/lts.tar ]] || tar -xf /share/lts.tar -C / --keep-directory-symlink
useradd -m submitter
install -d -o condor /var/spool/condor
mkdir -p /run/condor /run/lock/condor /var/lock/condor
chown condor: /run/condor /run/lock/condor
rm -f /etc/condor/config.d/00*
cat >/etc/condor/config.d/10-pool <<'CONFIG'
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
use role:get_htcondor_central_manager
use role:get_htcondor_submit
use role:get_htcondor_execute
# The last role wins, so the startd has an execute node's security. Only the schedd takes local users.
SCHEDD.ALLOW_WRITE = *
UID_DOMAIN = node
FILESYSTEM_DOMAIN = node
TRUST_UID_DOMAIN = true
RUNBENCHMARKS = false
# Probing the transfer plugins takes a guest 40 s.
ENABLE_URL_TRANSFERS = false
# HTCondor 25 would ask 1 GiB of disk for each job, and the test root has 4.
JOB_DEFAULT_REQUESTDISK = 1024
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 5
# After one pass that a thrashing guest has slowed, the schedd would wait up to 20 minutes.
MAX_PERIODIC_EXPR_INTERVAL = 5
# As root, the master would otherwise change the kernel's settings.
ENABLE_KERNEL_TUNING = false
CONFIG
(umask 077; mkdir -p /etc/condor/{passwords,tokens}.d; echo made-up >/etc/condor/passwords.d/POOL
    condor_token_create -identity condor@127.0.0.1 >/etc/condor/tokens.d/condor)
[[ -e /sys/fs/cgroup/cgroup.controllers || -e /sys/fs/cgroup/memory ]] ||
    echo 'BASE_CGROUP =' >>/etc/condor/config.d/10-pool
if [[ -d /opt/memwatch ]]; then
    tar -xf /share/package.tar -C /opt/memwatch
    ln -s /opt/memwatch/bin/condor_memwatch /usr/local/bin/
fi
