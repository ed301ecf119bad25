# What the management cluster has of the workload cluster `blog`: one MachineDeployment on AWS.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: clusters, name: blog}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: RKE2ControlPlane, name: blog}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: RKE2ControlPlane
metadata:
  namespace: clusters
  name: blog
  annotations: {osstream.dev/distribution-version: v1.34.1+rke2r1}
spec: {version: v1.34.1+rke2r1}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  namespace: clusters
  name: workers
  annotations:
    osstream.dev/distribution-version: v1.34.1+rke2r1
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "2"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
spec:
  clusterName: blog
  replicas: 2
  selector:
    matchLabels: {cluster.x-k8s.io/deployment-name: workers}
  template:
    metadata:
      labels: {cluster.x-k8s.io/deployment-name: workers}
    spec:
      clusterName: blog
      version: v1.34.1+rke2r1
      bootstrap:
        configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: RKE2ConfigTemplate, name: workers}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: workers}
status: {replicas: 2, availableReplicas: 2, upToDateReplicas: 2}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {namespace: clusters, name: workers}
spec:
  template:
    spec:
      instanceType: m6i.xlarge
      ami: {id: ami-0aaaaaaaaaaaaaaaa}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: RKE2ConfigTemplate
metadata: {namespace: clusters, name: workers}
spec:
  template:
    spec: {}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata:
  namespace: clusters
  name: workers-7c9d
  labels: {cluster.x-k8s.io/deployment-name: workers}
spec:
  clusterName: blog
  template:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: workers}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  namespace: clusters
  name: workers-7c9d-a
  labels: {cluster.x-k8s.io/deployment-name: workers, cluster.x-k8s.io/set-name: workers-7c9d}
spec: {clusterName: blog}
status:
  nodeRef: {name: node-a}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  namespace: clusters
  name: workers-7c9d-b
  labels: {cluster.x-k8s.io/deployment-name: workers, cluster.x-k8s.io/set-name: workers-7c9d}
spec: {clusterName: blog}
status:
  nodeRef: {name: node-b}
