{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-operator
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.nodePools }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-node-pools
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-node-pools
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-agent
subjects:
- kind: ServiceAccount
  name: osstream-agent
  namespace: osstream-agent
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.distributionVersions }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-distribution-versions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: osstream-distribution-versions
subjects:
- kind: ServiceAccount
  name: osstream-operator
  namespace: {{ $namespace | quote }}
{{- end }}
