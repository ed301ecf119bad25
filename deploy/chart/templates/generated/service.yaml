{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: osstream-operator
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ $namespace | quote }}
spec:
  ports:
  - name: metrics
    port: 8080
    targetPort: http
  selector:
    app.kubernetes.io/name: osstream-operator
{{- end }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-ignition
  namespace: {{ $namespace | quote }}
spec:
  ports:
  - name: https
    port: 22623
    targetPort: ignition
  selector:
    app.kubernetes.io/name: osstream-operator
{{- end }}
