# Makes the shop's nodes a layered MachineConfigPool under the Machine Config Operator.
apiVersion: machineconfiguration.openshift.io/v1
kind: OSImageStream
metadata: {name: cluster}
spec: {defaultStream: rhel-9}
status:
  defaultStream: rhel-9
  availableStreams: [{name: rhel-9}, {name: rhel-10}]
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: worker}
spec:
  nodeSelector: {matchLabels: {node-role.kubernetes.io/worker: ""}}
  machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: worker}}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineOSConfig
metadata: {name: worker}
spec:
  machineConfigPool: {name: worker}
  containerFile:
  - content: |
      FROM configs AS final
      RUN rpm -i https://rpms.example.com/driver-1.0-1.el9.x86_64.rpm
