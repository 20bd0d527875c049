"""The same burst on a throwaway pool, without the plugin and with it. No real memory is used."""

import sys
import time

from testbed import roots
from testbed.pool import Pool, wait_until


def burst(plugin):
    print(f"\n== {'With' if plugin else 'Without'} the plugin", flush=True)
    with Pool("23") as pool:
        pool.start(available=3700, plugin=plugin)
        pool.submit(count=8)
        wait_until(pool.started)
        time.sleep(12)
        started = pool.started()
        print(f"{started} of 8 jobs started: {started * 1024} MiB promised, of 3700 available.")
        for command in ("condor_memwatch pool", "condor_memwatch why 1") if plugin else ():
            print(f"\n$ {command}\n{pool.run(command, 'submitter')}")


def main():
    if obstacle := roots.obstacle():
        sys.exit(f"The demo needs live pools, and {obstacle}.")
    print("An 8192 MiB node seems to have 3700 MiB available. Eight jobs of 1024 MiB arrive.")
    print(f"The first run builds a Debian root with HTCondor in {roots.CACHE}.", flush=True)
    burst(plugin=False)
    burst(plugin=True)


if __name__ == "__main__":
    main()
