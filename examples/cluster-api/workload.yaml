# The workload cluster: two nodes, and a service with a budget.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: blog, name: web}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 15Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {osImage: Ubuntu 22.04.5 LTS, architecture: amd64}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 15Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {osImage: Ubuntu 22.04.5 LTS, architecture: amd64}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: blog
  name: web-5d8f-a
  labels: {app: web, pod-template-hash: 5d8f}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d8f, controller: true}]
spec:
  nodeName: node-a
  containers: [{name: web, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  namespace: blog
  name: web-5d8f-b
  labels: {app: web, pod-template-hash: 5d8f}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d8f, controller: true}]
spec:
  nodeName: node-b
  containers: [{name: web, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  namespace: kube-system
  name: dns-5d8f-a
  labels: {app: dns, pod-template-hash: 5d8f}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: dns-5d8f, controller: true}]
spec:
  nodeName: node-a
  containers: [{name: dns, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  namespace: kube-system
  name: dns-5d8f-b
  labels: {app: dns, pod-template-hash: 5d8f}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: dns-5d8f, controller: true}]
spec:
  nodeName: node-b
  containers: [{name: dns, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
