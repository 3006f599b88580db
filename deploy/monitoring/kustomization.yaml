# For the Prometheus Operator, and Grafana's dashboard sidecar:
#   kubectl apply -n monitoring -k deploy/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [podmonitor.yaml, alerts.yaml]
configMapGenerator:
  - name: sidelock-dashboard
    files: [sidelock.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
