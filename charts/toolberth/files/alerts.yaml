# docs/alerts.md says what to do about each.
groups:
  - name: toolberth
    rules:
      - alert: ToolberthNoGateway
        expr: >-
          absent(toolberth_connections)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No gateway is scraped."}
      - alert: ToolberthNoLeader
        expr: >-
          absent(toolberth_operator_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No operator leads, so changes are not applied."}
      - alert: ToolberthTableStale
        expr: >-
          time() - toolberth_table_confirmed_timestamp_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A gateway has not heard from the operator."}
      - alert: ToolberthStoreDown
        expr: >-
          min by (store) (toolberth_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A gateway cannot use a store, so writes are refused. If it is Valkey, so are sign-ins and linked accounts, and after five minutes all calls of people who signed in."}
      - alert: ToolberthAuditLoss
        expr: >-
          sum(increase(toolberth_audit_records_lost_total[15m])) +
          sum(increase(toolberth_audit_lines_lost_total[15m])) > 0
        labels: {severity: critical}
        annotations: {summary: "Audit records were lost."}
      - alert: ToolberthBackendFailing
        expr: >-
          sum by (tenant, tool, tool_namespace)
          (rate(toolberth_tool_calls_total{outcome=~"backend_unavailable|timeout|cancelled|circuit_open"}[5m])) / sum by
          (tenant, tool, tool_namespace) (rate(toolberth_tool_calls_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A tool's service does not answer."}
      - alert: ToolberthGuardFailing
        expr: >-
          sum by (tenant, name) (rate(toolberth_policy_verdicts_total{verdict="failed"}[5m])) / sum by (tenant, name)
          (rate(toolberth_policy_verdicts_total{kind="guard"}[5m])) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A guard does not decide, so calls are refused or results withheld."}
      - alert: ToolberthShedding
        expr: >-
          (sum(rate(toolberth_tool_calls_total{outcome="overloaded"}[5m])) or vector(0)) +
          sum(rate(toolberth_http_refusals_total{code="503"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Gateways are refusing load."}
      - alert: ToolberthResourcesNotReady
        expr: >-
          sum by (kind) (toolberth_operator_resources{ready="false"}) > 0
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Some resources are not ready."}
