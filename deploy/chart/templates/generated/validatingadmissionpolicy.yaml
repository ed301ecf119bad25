{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-author
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject == null || object.spec != oldObject.spec
    name: spec-changes
  matchConstraints:
    resourceRules:
    - apiGroups:
      - osstream.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - migrations
  validations:
  - expression: false || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.serviceAccountName).check('impersonate').allowed()
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 0 || !has(object.spec.hooks[0].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[0].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[0].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[0].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 1 || !has(object.spec.hooks[1].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[1].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[1].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[1].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 2 || !has(object.spec.hooks[2].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[2].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[2].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[2].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 3 || !has(object.spec.hooks[3].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[3].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[3].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[3].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 4 || !has(object.spec.hooks[4].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[4].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[4].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[4].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 5 || !has(object.spec.hooks[5].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[5].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[5].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[5].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 6 || !has(object.spec.hooks[6].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[6].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[6].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[6].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 7 || !has(object.spec.hooks[7].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[7].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[7].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[7].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 8 || !has(object.spec.hooks[8].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[8].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[8].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[8].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 9 || !has(object.spec.hooks[9].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[9].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[9].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[9].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 10 || !has(object.spec.hooks[10].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[10].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[10].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[10].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 11 || !has(object.spec.hooks[11].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[11].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[11].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[11].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 12 || !has(object.spec.hooks[12].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[12].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[12].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[12].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 13 || !has(object.spec.hooks[13].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[13].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[13].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[13].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 14 || !has(object.spec.hooks[14].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[14].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[14].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[14].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: "!has(object.spec.hooks) || size(object.spec.hooks) <= 15 || !has(object.spec.hooks[15].job) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.spec.hooks[15].job.serviceAccountName || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.spec.hooks[15].job.serviceAccountName).check('impersonate').allowed()"
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.spec.hooks[15].job.serviceAccountName) + ' for you, and you may not impersonate it'"
    reason: Forbidden
{{- end }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-record
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - key: osstream.dev/run-as
        operator: Exists
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - configmaps
  validations:
  - expression: object == null || !has(object.metadata.labels) || !('osstream.dev/run-as' in object.metadata.labels) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + object.metadata.labels['osstream.dev/run-as'] || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(object.metadata.labels['osstream.dev/run-as']).check('impersonate').allowed()
    messageExpression: "'the operator would act as ServiceAccount ' + string(object.metadata.labels['osstream.dev/run-as']) + ' for you, and you may not impersonate it'"
    reason: Forbidden
  - expression: oldObject == null || !has(oldObject.metadata.labels) || !('osstream.dev/run-as' in oldObject.metadata.labels) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + oldObject.metadata.labels['osstream.dev/run-as'] || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(oldObject.metadata.labels['osstream.dev/run-as']).check('impersonate').allowed()
    messageExpression: "'the operator would act as ServiceAccount ' + string(oldObject.metadata.labels['osstream.dev/run-as']) + ' for you, and you may not impersonate it'"
    reason: Forbidden
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-pool-names-available-stream
spec:
  failurePolicy: Ignore
  matchConditions:
{{- if $.Values.featureGates.OSStreams }}
  - expression: "!authorizer.serviceAccount('openshift-machine-config-operator', 'machine-config-controller').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed() || authorizer.serviceAccount('openshift-machine-config-operator', 'nobody').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed()"
    name: no-machine-config-operator
{{- end }}
{{- if not $.Values.featureGates.OSStreams }}
  - expression: "false"
    name: os-streams-gate-is-on
{{- end }}
  matchConstraints:
    resourceRules:
    - apiGroups:
      - machineconfiguration.openshift.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - machineconfigpools
  paramKind:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: OSImageStream
  validations:
  - expression: variables.wanted == '' || variables.wanted == variables.before || variables.wanted in variables.available
    messageExpression: "'the catalog has no stream ' + string(variables.wanted) + '; ' + (size(variables.available) == 0 ? 'it is still empty' : 'choose one of: ' + variables.available.join(', '))"
    reason: Invalid
  variables:
  - expression: object.?spec.?osImageStream.?name.orValue('')
    name: wanted
  - expression: "oldObject == null ? '' : oldObject.?spec.?osImageStream.?name.orValue('')"
    name: before
  - expression: params.?status.?availableStreams.orValue([]).map(s, string(s.name))
    name: available
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-catalog-stays
spec:
  failurePolicy: Fail
  matchConditions:
{{- if $.Values.featureGates.OSStreams }}
  - expression: "!authorizer.serviceAccount('openshift-machine-config-operator', 'machine-config-controller').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed() || authorizer.serviceAccount('openshift-machine-config-operator', 'nobody').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed()"
    name: no-machine-config-operator
{{- end }}
{{- if not $.Values.featureGates.OSStreams }}
  - expression: "false"
    name: os-streams-gate-is-on
{{- end }}
  matchConstraints:
    resourceRules:
    - apiGroups:
      - machineconfiguration.openshift.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - osimagestreams
  validations:
  - expression: "false"
    message: every pool takes its image from this catalog, so it stays until osstream is uninstalled
    reason: Forbidden
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent-keeps-to-its-node
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:osstream-agent:osstream-agent'
    name: is-an-agent
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - nodes
    - apiGroups:
      - machineconfiguration.openshift.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - machineconfignodes/status
  validations:
  - expression: request.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    message: an agent may write only its own Node and MachineConfigNode, with a token that is bound to its pod or its Node
    reason: Forbidden
  - expression: object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers && variables.before.all(key, key in variables.own || (key in variables.after && variables.after[key] == variables.before[key])) && variables.after.all(key, key in variables.own || (key in variables.before && variables.before[key] == variables.after[key]))
    message: of its Node, an agent may change only its own annotations
    reason: Forbidden
  variables:
  - expression: "[\"machineconfiguration.openshift.io/currentConfig\",\"machineconfiguration.openshift.io/currentImage\",\"osstream.dev/current-stream\",\"machineconfiguration.openshift.io/state\",\"machineconfiguration.openshift.io/reason\",\"machineconfiguration.openshift.io/desiredDrain\",\"machineconfiguration.openshift.io/firstPivotConfig\",\"osstream.dev/pool-proof\"]"
    name: own
  - expression: oldObject.metadata.?annotations.orValue({})
    name: before
  - expression: object.metadata.?annotations.orValue({})
    name: after
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent-keeps-to-its-account
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:osstream-agent:osstream-agent'
    name: is-an-agent
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - serviceaccounts/token
  validations:
  - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).exists(node, request.name == 'node.' + node)
    message: an agent may ask only for the token of its own node's ServiceAccount
    reason: Forbidden
{{- end }}
