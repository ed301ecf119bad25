{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-standalone
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: leave-out-standalone
      namespace: {{ $namespace | quote }}
  failurePolicy: Fail
  matchConditions:
  - expression: (request.resource.resource == 'customresourcedefinitions' && oldObject != null && oldObject.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') != 'osstream') || !(!authorizer.serviceAccount('openshift-machine-config-operator', 'machine-config-controller').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed() || authorizer.serviceAccount('openshift-machine-config-operator', 'nobody').group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed())
    name: another-operator-owns-the-pools
  name: standalone-is-not-for-clusters-with-the-machine-config-operator.osstream.dev
  objectSelector:
    matchLabels:
      app.kubernetes.io/part-of: osstream
  rules:
  - apiGroups:
    - "*"
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - "*"
  sideEffects: None
{{- end }}
