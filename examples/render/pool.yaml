apiVersion: machineconfiguration.openshift.io/v1
kind: OSImageStream
metadata:
  name: cluster
spec:
  defaultStream: rhel-9
status:
  defaultStream: rhel-9
  availableStreams:
  - name: rhel-10
    osImage: registry.example.com/os/rhel-10@sha256:ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb
    osExtensionsImage: registry.example.com/os/rhel-10-extensions@sha256:3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d
  - name: rhel-9
    osImage: registry.example.com/os/rhel-9@sha256:2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6
    osExtensionsImage: registry.example.com/os/rhel-9-extensions@sha256:18ac3e7343f016890c510e93f935261169d9e3f565436429830faf0934f4f8e4
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: worker
  labels:
    pools.operator.machineconfiguration.openshift.io/worker: ""
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: worker
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/worker: ""
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-time
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
      - path: /etc/chrony.conf
        mode: 0644
        contents:
          source: data:,server%20time.example.com%20iburst%0A
    systemd:
      units:
      - name: chronyd.service
        enabled: true
        dropins:
        - name: 10-restart.conf
          contents: |
            [Service]
            Restart=always
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 60-hardening
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  extensions: [usbguard]
  kernelArguments: [nosmt]
---
apiVersion: machineconfiguration.openshift.io/v1
kind: ContainerRuntimeConfig
metadata:
  name: limits
spec:
  machineConfigPoolSelector:
    matchLabels:
      pools.operator.machineconfiguration.openshift.io/worker: ""
  containerRuntimeConfig:
    pidsLimit: 4096
