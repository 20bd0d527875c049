"""A guest that is set up as sites' nodes are, with nothing of ours but the .deb."""

import os
import shutil
import subprocess

import pytest

from . import roots
from .pool import Guest, wait_until

_BOX = """
set -e; mkdir -p /srv/box/{bin,etc,tmp,var/tmp,proc,sys,dev,srv,home,root} /etc/docker
cp /usr/bin/busybox /srv/box/bin; cp /etc/{passwd,group} /srv/box/etc
chroot /srv/box /bin/busybox --install -s /bin
echo '{"iptables": false, "ip6tables": false, "bridge": "none"}' >/etc/docker/daemon.json
systemctl start docker; usermod -aG docker condor
tar -C /srv/box -c . | docker import - box
"""
# Each of these runs a job in the image that `add_containers` makes.
WAYS = {
    "plain": (),
    "docker": ("universe = docker", "docker_image = box:latest", "docker_network_type = none"),
    "apptainer": ('+SingularityImage = "/srv/box"',),
}


NEEDS_MICROMAMBA = pytest.mark.skipif(
    not (shutil.which("micromamba") or os.environ.get("CI")),
    reason="the node gets Apptainer through micromamba, which is not on PATH",
)


def holding(mib):
    """A job for busybox alone, whose first process is the one that holds the memory."""
    return f"""/bin/busybox "sh -c 'exec dd if=/dev/zero bs={mib}M > >(sleep 9999)'" """


class SiteNode(Guest):
    """It has systemd, HTCondor's own unit, Docker and Apptainer."""

    def __init__(self, version="23", ram_mib=2048, cgroup_v1=False, numa_nodes=1):
        super().__init__(ram_mib, version)
        self._cgroup_v1, self._numa_nodes = cgroup_v1, numa_nodes

    def _launch(self):
        kernel, append, qemu = "6.12", "", ""
        if self._cgroup_v1:
            kernel = "6.1"
            append = "systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
        for node in range(self._numa_nodes if self._numa_nodes > 1 else 0):
            size = self._ram_mib // self._numa_nodes
            qemu += f" -object memory-backend-ram,id=m{node},size={size}M"
            qemu += f" -numa node,nodeid={node},memdev=m{node}"
        return subprocess.Popen(
            [roots.HERE / "boot-node", roots.site_node(), self.share, str(self._ram_mib), kernel],
            env={**os.environ, "APPEND": append, "QEMU": qemu},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def add_containers(self):
        """Busybox, as the Docker image `box` and as /srv/box for Apptainer."""
        self.run(_BOX)
        # The startd's own trials of the two would take an emulated guest minutes.
        trials = {"DOCKER_PERFORM_TEST": "false", "SINGULARITY_RUN_TEST_BEFORE_JOB": "false"}
        self.configure(name="40-containers", DOCKER_TRUST_LOCAL_IMAGES="true", **trials)

    def add_zram(self):
        self.run("modprobe zram; echo 1G >/sys/block/zram0/disksize")
        self.run("mkswap /dev/zram0; swapon /dev/zram0")

    def add_disk_swap(self):
        self.run("umask 077; fallocate -l 1500M /swap; mkswap /swap; swapon /swap")

    def extend_unit(self, unit, text):
        self.run(f"mkdir -p /etc/systemd/system/{unit}.d")
        self.write(f"/etc/systemd/system/{unit}.d/site.conf", text)
        self.run("systemctl daemon-reload")

    def start_unit(self):
        self.configure(NUM_CPUS=8)
        self.run("systemctl start condor")
        self.wait_for_daemons()

    def install_package(self):
        shutil.copytree(roots.system_packages(), self.share / "new", dirs_exist_ok=True)
        self.run("dpkg -i /share/new/*.deb")

    def start_shedding(self, **macros):
        """Only the wait after a shed job is shortened."""
        self.install_package()
        self.run("condor_memwatch install --shed")
        self.configure(name="55-shedding", MEMWATCH_OOM_HOLD_S=15, **macros)
        self.start_unit()
        wait_until(lambda: self.advertised("MemwatchMode") == "shed", timeout=200, interval=3)

    def reconfigure_for_plugin(self):
        self.run("condor_reconfig")
        wait_until(lambda: self.advertised("MemorySampleTime"), timeout=200, interval=3)
