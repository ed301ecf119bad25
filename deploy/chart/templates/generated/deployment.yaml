{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if not $.Values.crdsOnly }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-operator
  namespace: {{ $namespace | quote }}
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: osstream-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: osstream-operator
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            weight: 1
      containers:
      - args:
        - operator
        - {{ print "--namespace=" $namespace | quote }}
        - --listen=[::]:8080
{{- if $.Values.featureGates.OSStreams }}
        - --feature-gates=OSStreams=true
{{- end }}
{{- if not $.Values.featureGates.OSStreams }}
        - --feature-gates=OSStreams=false
{{- end }}
{{- if and $.Values.standalone $.Values.builderImage }}
        - {{ print "--builder-image=" $.Values.builderImage | quote }}
{{- end }}
{{- range $.Values.allowUrls }}
        - {{ print "--allow-url=" (regexReplaceAll "^(https?://[^/]+)$" . "${1}/") | quote }}
{{- end }}
{{- if $.Values.standalone }}
        - --listen-ignition=[::]:22623
{{- end }}
{{- if and $.Values.standalone $.Values.ignitionUrl }}
        - {{ print "--ignition-url=" (trimSuffix "/" $.Values.ignitionUrl) | quote }}
{{- end }}
{{- if and $.Values.standalone $.Values.ignitionTlsSecret }}
        - {{ print "--ignition-tls-secret=" $.Values.ignitionTlsSecret | quote }}
{{- end }}
        command:
        - osstream
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: {{ include "osstream.image" $ | quote }}
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8080
          name: http
{{- if $.Values.standalone }}
        - containerPort: 22623
          name: ignition
{{- end }}
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
{{- if $.Values.standalone }}
        runAsUser: 65532
{{- end }}
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: osstream-operator
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: osstream-operator
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
{{- end }}
