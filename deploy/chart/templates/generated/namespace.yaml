{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if and (not $.Values.crdsOnly) (ne $.Release.Namespace $namespace) }}
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    helm.sh/resource-policy: keep
{{- if not (ne $namespace "osstream-system") }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
  name: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone (ne $.Release.Namespace (printf "%.56s-builds" $namespace)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: {{ printf "%.56s-builds" $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone (ne $.Release.Namespace "osstream-agent") }}
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: osstream-agent
{{- end }}
