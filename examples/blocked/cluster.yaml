# What the management cluster knows: the hosted cluster and its one pool.
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: shop, namespace: clusters}
spec:
  release: {image: "quay.io/openshift-release-dev/ocp-release:5.0.2-x86_64"}
  infraID: shop-k4x9p
  platform: {type: KubeVirt}
status:
  kubeconfig: {name: shop-admin-kubeconfig}
  version:
    desired: {version: 5.0.2, image: "quay.io/openshift-release-dev/ocp-release:5.0.2-x86_64"}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: workers, namespace: clusters, generation: 1}
spec:
  clusterName: shop
  replicas: 6
  arch: amd64
  release: {image: "quay.io/openshift-release-dev/ocp-release:5.0.2-x86_64"}
  osImageStream: {name: rhel-9}
  # Fault: no nodeLabels. Someone put shop.example.com/disk=ssd on the nodes by hand, and
  # `search` selects it, but new nodes will not have it.
  management:
    upgradeType: Replace
    replace:
      strategy: RollingUpdate
      rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  platform:
    type: KubeVirt
    kubevirt:
      compute: {cores: 8, memory: 32Gi}
      rootVolume:
        type: Persistent
        persistent: {size: 120Gi}
status:
  replicas: 6
  version: 5.0.2
  osImageStream: {name: rhel-9}
  conditions:
  - {type: Ready, status: "True", reason: AsExpected}
  - {type: AllNodesHealthy, status: "True", reason: AsExpected}
  - {type: ValidMachineConfig, status: "True", reason: AsExpected}
  - {type: UpdatingConfig, status: "False", reason: AsExpected}
  - {type: UpdatingVersion, status: "False", reason: AsExpected}
