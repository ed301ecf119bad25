{{- $namespace := include "osstream.namespace" . }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "osstream") .Values.monitoring.labels }}
{{- if and .Values.monitoring.prometheus (not .Values.crdsOnly) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: osstream-operator
  namespace: {{ $namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: osstream-operator
  endpoints:
  - port: metrics
    # The metrics' own `namespace` is that of the object they describe.
    honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: osstream
  namespace: {{ $namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if and .Values.monitoring.dashboard (not .Values.crdsOnly) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: osstream-dashboard
  namespace: {{ $namespace | quote }}
  labels: {{- merge (deepCopy $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  osstream.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
