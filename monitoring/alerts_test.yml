# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'condor_memwatch_starved{instance="sick"}', values: 1x400}
      - {series: 'condor_memwatch_ledger_active{instance="sick"}', values: 1x400}
      - {series: 'condor_memwatch_oom_kills_total{instance="sick"}', values: 0+1x400}
      - {series: 'condor_memwatch_sample_timestamp_seconds{instance="sick"}', values: 0x400}
      - {series: 'condor_memwatch_problems{instance="sick"}', values: 1x400}
      - {series: 'condor_memwatch_starved{instance="well"}', values: 0x400}
      - {series: 'condor_memwatch_ledger_active{instance="well"}', values: 0x400}
      - {series: 'condor_memwatch_oom_kills_total{instance="well"}', values: 0+1x400}
      - {series: 'condor_memwatch_sample_timestamp_seconds{instance="well"}', values: 0+60x400}
      - {series: 'condor_memwatch_problems{instance="well"}', values: 0x400}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 390m
        exp_samples: [{labels: '{instance="sick"}', value: 5}]
