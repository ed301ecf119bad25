# An addition to the shop: a Deployment with one replica and no budget, behind a Service.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: admin, namespace: shop}
  spec:
    replicas: 1
    selector: {matchLabels: {app: admin}}
    template:
      metadata: {labels: {app: admin}}
      spec: &spec
        containers:
        - name: admin
          image: registry.example.com/shop/admin:stable
          resources: {requests: {cpu: 100m, memory: 256Mi}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: admin-7c9d5bf6q
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: admin, controller: true}]
  spec:
    replicas: 1
    template: {metadata: {labels: {app: admin, pod-template-hash: 7c9d5bf6q}}, spec: *spec}
- apiVersion: v1
  kind: Pod
  metadata:
    name: admin-7c9d5bf6q-x2k4p
    namespace: shop
    labels: {app: admin, pod-template-hash: 7c9d5bf6q}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: admin-7c9d5bf6q, controller: true}]
  spec: {<<: *spec, nodeName: workers-a2}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:08Z"}
- apiVersion: v1
  kind: Service
  metadata: {name: admin, namespace: shop}
  spec:
    selector: {app: admin}
    ports: [{port: 443}]
