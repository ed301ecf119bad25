{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ $namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-operator
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ printf "%.56s-builds" $namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-operator
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: osstream-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-operator
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-operator
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if not $.Values.crdsOnly }}
{{- range without (uniq $.Values.catalogNamespaces) $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-catalog-reader
  namespace: {{ . | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-catalog-reader
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- end }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-catalog-reader
  namespace: {{ $namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-catalog-reader
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if not $.Values.crdsOnly }}
{{- range uniq $.Values.migrationNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-runner
  namespace: {{ . | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-migration-runner
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.nodePools }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-node-pools
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-node-pools
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent
  namespace: osstream-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: osstream-agent
subjects:
- kind: ServiceAccount
  name: osstream-agent
  namespace: osstream-agent
{{- end }}
