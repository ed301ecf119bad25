{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ $namespace | quote }}
rules:
- apiGroups:
{{- if $.Values.standalone }}
  - ""
  resources:
  - secrets
  verbs:
  - create
  - update
- apiGroups:
{{- end }}
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - osstream-operator
  resources:
  - leases
  verbs:
  - get
  - update
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ printf "%.56s-builds" $namespace | quote }}
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
  - get
  - list
  - watch
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: osstream-agent
rules:
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - create
  - patch
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.nodePools }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-node-pools
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent
  namespace: osstream-agent
rules:
- apiGroups:
  - ""
  resources:
  - serviceaccounts/token
  verbs:
  - create
{{- end }}
