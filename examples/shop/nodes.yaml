# Six RHEL 9 nodes in three zones.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-a1
    labels:
      <<: &labels
        hypershift.openshift.io/nodePool: workers
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
        node-role.kubernetes.io/worker: ""
        shop.example.com/disk: ssd
        topology.kubernetes.io/region: north
      kubernetes.io/hostname: workers-a1
      topology.kubernetes.io/zone: north-a
  status: &status
    allocatable: {cpu: 7500m, memory: 30Gi, ephemeral-storage: 108Gi, pods: "250"}
    conditions: [{type: Ready, status: "True"}]
    nodeInfo:
      osImage: Red Hat Enterprise Linux CoreOS 9.8.20260915-0 (Plow)
      architecture: amd64
      kernelVersion: 5.14.0-687.el9_8.x86_64
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-a2
    labels:
      <<: *labels
      kubernetes.io/hostname: workers-a2
      topology.kubernetes.io/zone: north-a
  status: *status
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-b1
    labels:
      <<: *labels
      kubernetes.io/hostname: workers-b1
      topology.kubernetes.io/zone: north-b
  status: *status
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-b2
    labels:
      <<: *labels
      kubernetes.io/hostname: workers-b2
      topology.kubernetes.io/zone: north-b
  status: *status
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-c1
    labels:
      <<: *labels
      kubernetes.io/hostname: workers-c1
      topology.kubernetes.io/zone: north-c
  status: *status
- apiVersion: v1
  kind: Node
  metadata:
    name: workers-c2
    labels:
      <<: *labels
      kubernetes.io/hostname: workers-c2
      topology.kubernetes.io/zone: north-c
  status: *status
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-a1}
  spec: &drivers
    drivers: [{name: csi.kubevirt.io, topologyKeys: [topology.kubernetes.io/zone]}]
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-a2}
  spec: *drivers
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-b1}
  spec: *drivers
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-b2}
  spec: *drivers
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-c1}
  spec: *drivers
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: workers-c2}
  spec: *drivers
