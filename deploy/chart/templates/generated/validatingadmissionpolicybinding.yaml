{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-author
spec:
  policyName: osstream-migration-author
  validationActions:
  - Deny
{{- end }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-migration-record
spec:
  policyName: osstream-migration-record
  validationActions:
  - Deny
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-pool-names-available-stream
spec:
  paramRef:
    name: cluster
    parameterNotFoundAction: Allow
  policyName: osstream-pool-names-available-stream
  validationActions:
  - Deny
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-catalog-stays
spec:
  policyName: osstream-catalog-stays
  validationActions:
  - Deny
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent-keeps-to-its-node
spec:
  policyName: osstream-agent-keeps-to-its-node
  validationActions:
  - Deny
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent-keeps-to-its-account
spec:
  policyName: osstream-agent-keeps-to-its-account
  validationActions:
  - Deny
{{- end }}
