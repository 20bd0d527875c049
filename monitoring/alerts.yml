groups:
  - name: condor-memwatch
    rules:
      - alert: CondorNodeStarved
        expr: condor_memwatch_starved == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is too short of memory to take jobs"
          description: Run condor_memwatch there to see what holds it.
      - alert: CondorNodeMemoryHeldOutside
        expr: condor_memwatch_ledger_active == 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has run fewer jobs for hours, for lack of memory"
          description: Free what is held outside HTCondor, or add it to RESERVED_MEMORY.
      - alert: CondorNodeOutOfMemory
        # The count includes jobs that die at their own limits, which starve no node.
        expr: >-
          increase(condor_memwatch_oom_kills_total[15m]) > 0
          and max_over_time(condor_memwatch_starved[15m]) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} ran out of memory, and the kernel killed a process"
          description: The kernel log names it.
      - alert: CondorMemwatchSilent
        expr: time() - condor_memwatch_sample_timestamp_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The memory hook on {{ $labels.instance }} is silent"
          description: Run condor_memwatch check there.
      - alert: CondorMemwatchProblem
        expr: condor_memwatch_problems > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The memory hook on {{ $labels.instance }} has a bad setting or cannot read a file"
          description: Run condor_memwatch check there.
