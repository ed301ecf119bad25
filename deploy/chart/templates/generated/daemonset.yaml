{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
{{- if and (not $.Values.crdsOnly) $.Values.standalone }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/part-of: osstream
  name: osstream-agent
  namespace: osstream-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: osstream-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: osstream-agent
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: osstream.dev/no-agent-pod
                operator: DoesNotExist
      containers:
      - args:
        - agent
        - --root=/rootfs
        command:
        - osstream
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: {{ include "osstream.image" $ | quote }}
        name: agent
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          privileged: true
          readOnlyRootFilesystem: true
          runAsUser: 0
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /rootfs
          mountPropagation: HostToContainer
          name: root
      hostNetwork: true
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      serviceAccountName: osstream-agent
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /
        name: root
{{- end }}
