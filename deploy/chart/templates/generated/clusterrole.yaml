{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
rules:
- apiGroups:
  - ""
{{- if $.Values.standalone }}
  resourceNames:
  - machine-config-osimageurl
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
{{- end }}
  resources:
{{- if $.Values.standalone }}
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
{{- end }}
  - nodes
{{- if $.Values.standalone }}
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
{{- end }}
  verbs:
  - list
  - watch
{{- if $.Values.standalone }}
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
{{- end }}
- apiGroups:
{{- if $.Values.standalone }}
  - ""
  resources:
  - replicationcontrollers
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
{{- end }}
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicies
  verbs:
  - get
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicybindings
  verbs:
  - get
- apiGroups:
{{- if $.Values.standalone }}
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - apiregistration.k8s.io
  resources:
  - apiservices
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
{{- end }}
  - apps
{{- if $.Values.standalone }}
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - apps
{{- end }}
  resourceNames:
  - machine-config-operator
  resources:
  - deployments
  verbs:
  - get
{{- if $.Values.standalone }}
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
{{- end }}
- apiGroups:
  - config.openshift.io
  resourceNames:
  - machine-config
  resources:
  - clusteroperators
{{- if $.Values.standalone }}
  verbs:
  - get
- apiGroups:
  - config.openshift.io
  resourceNames:
  - version
  resources:
  - clusterversions
{{- end }}
  verbs:
  - get
- apiGroups:
  - config.openshift.io
  resources:
  - imagedigestmirrorsets
  verbs:
  - list
- apiGroups:
  - config.openshift.io
  resources:
  - imagetagmirrorsets
  verbs:
  - list
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - hypershift.openshift.io
  resources:
  - hostedclusters
{{- if $.Values.standalone }}
  verbs:
  - list
  - watch
- apiGroups:
  - kubevirt.io
  resources:
  - virtualmachineinstances
  verbs:
  - list
  - watch
- apiGroups:
  - longhorn.io
  resources:
  - replicas
{{- end }}
  verbs:
  - list
  - watch
{{- if $.Values.standalone }}
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - containerruntimeconfigs
  verbs:
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - containerruntimeconfigs/status
  verbs:
  - update
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfignodes
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfignodes/status
  verbs:
  - update
{{- end }}
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfigpools
  verbs:
{{- if $.Values.standalone }}
  - get
{{- end }}
  - list
{{- if $.Values.standalone }}
  - patch
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfigpools/status
  verbs:
  - update
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfigs
  verbs:
  - create
  - delete
  - get
  - list
  - update
{{- end }}
  - watch
- apiGroups:
{{- if $.Values.standalone }}
  - machineconfiguration.openshift.io
  resources:
  - machineosbuilds
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineosbuilds/status
  verbs:
  - update
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineosconfigs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineosconfigs/status
  verbs:
  - update
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - osimagestreams
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - osimagestreams/status
  verbs:
  - update
- apiGroups:
{{- end }}
  - operator.openshift.io
  resources:
  - imagecontentsourcepolicies
  verbs:
  - list
- apiGroups:
  - osstream.dev
  resources:
  - bootcstreams
  verbs:
{{- if $.Values.standalone }}
  - get
{{- end }}
  - list
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - bootcstreams/status
  verbs:
  - update
- apiGroups:
  - osstream.dev
  resources:
  - clusterstreamcatalogs
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - clusterstreamcatalogs/status
  verbs:
  - update
- apiGroups:
  - osstream.dev
  resources:
  - migrations
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - migrations/status
  verbs:
  - update
- apiGroups:
  - osstream.dev
  resources:
  - nodepools
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - nodepools/status
  verbs:
  - update
- apiGroups:
  - osstream.dev
  resources:
  - poolimages
  verbs:
{{- if $.Values.standalone }}
  - create
  - get
{{- end }}
  - list
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - poolimages/status
  verbs:
  - update
- apiGroups:
  - osstream.dev
  resources:
  - streamcatalogs
  verbs:
  - create
  - get
  - list
  - update
  - watch
- apiGroups:
  - osstream.dev
  resources:
  - streamcatalogs/status
  verbs:
  - update
{{- if $.Values.standalone }}
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - create
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - create
  - patch
- apiGroups:
  - storage.k8s.io
  resources:
  - csinodes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - tekton.dev
  resources:
  - taskruns
  verbs:
  - list
  - watch
{{- end }}
{{- end }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-catalog-reader
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
{{- end }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-runner
rules:
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - impersonate
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.nodePools }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-node-pools
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - replicationcontrollers
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - apiregistration.k8s.io
  resources:
  - apiservices
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - bootstrap.cluster.x-k8s.io
  resources:
  - "*"
  verbs:
  - get
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - get
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinesets
  verbs:
  - list
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - "*"
  verbs:
  - create
  - delete
  - get
  - list
  - patch
- apiGroups:
  - kubevirt.io
  resources:
  - virtualmachineinstances
  verbs:
  - list
  - watch
- apiGroups:
  - longhorn.io
  resources:
  - replicas
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csinodes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - tekton.dev
  resources:
  - taskruns
  verbs:
  - list
  - watch
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfignodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfignodes/status
  verbs:
  - update
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.distributionVersions }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-distribution-versions
rules:
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  - machinedeployments
  - machinepools
  - machines
  - machinesets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - controlplane.cluster.x-k8s.io
  resources:
  - "*"
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resourceNames:
  - osstream-distributions
  resources:
  - configmaps
  verbs:
  - get
{{- end }}
