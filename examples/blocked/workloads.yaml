# The shop. Each list is one workload and its pods; later pods repeat the first through anchors.
---
# The database: a replica in each zone, beside its volume. It takes 75 seconds to start.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    replicas: 3
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec: &spec
        containers:
        - name: db
          image: registry.example.com/shop/db:stable
          resources: {requests: {cpu: "2", memory: 8Gi}}
          volumeMounts: [{name: data, mountPath: /var/lib/db}]
        terminationGracePeriodSeconds: 60
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchLabels: {app: db}}
              topologyKey: kubernetes.io/hostname
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: db-0
    namespace: shop
    labels: {app: db}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
  spec:
    <<: *spec
    nodeName: workers-a1
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:01:15Z"}
- <<: *pod
  metadata: {<<: *metadata, name: db-1}
  spec:
    <<: *spec
    nodeName: workers-b1
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-1}}]
- <<: *pod
  metadata: {<<: *metadata, name: db-2}
  spec:
    <<: *spec
    nodeName: workers-c1
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-2}}]
---
# The web tier, spread over the zones.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: storefront, namespace: shop}
  spec:
    replicas: 6
    selector: {matchLabels: {app: storefront}}
    template:
      metadata: {labels: {app: storefront}}
      spec: &spec
        containers:
        - name: storefront
          image: registry.example.com/shop/storefront:stable
          resources: {requests: {cpu: 500m, memory: 1Gi}}
        topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: storefront}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: storefront-bqwm87ckv
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: storefront, controller: true}]
  spec:
    replicas: 6
    template: {metadata: {labels: {app: storefront, pod-template-hash: bqwm87ckv}}, spec: *spec}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: storefront-bqwm87ckv-wpl7h
    namespace: shop
    labels: {app: storefront, pod-template-hash: bqwm87ckv}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-bqwm87ckv, controller: true}]
  spec: {<<: *spec, nodeName: workers-a1}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:12Z"}
- <<: *pod
  metadata: {<<: *metadata, name: storefront-bqwm87ckv-9fljb}
  spec: {<<: *spec, nodeName: workers-a2}
- <<: *pod
  metadata: {<<: *metadata, name: storefront-bqwm87ckv-928l8}
  spec: {<<: *spec, nodeName: workers-b1}
- <<: *pod
  metadata: {<<: *metadata, name: storefront-bqwm87ckv-ljhmm}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: storefront-bqwm87ckv-26pdz}
  spec: {<<: *spec, nodeName: workers-c1}
- <<: *pod
  metadata: {<<: *metadata, name: storefront-bqwm87ckv-n4qvk}
  spec: {<<: *spec, nodeName: workers-c2}
---
# Payments, spread too.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: checkout, namespace: shop}
  spec:
    replicas: 3
    selector: {matchLabels: {app: checkout}}
    template:
      metadata: {labels: {app: checkout}}
      spec: &spec
        containers:
        - name: checkout
          image: registry.example.com/shop/checkout:stable
          resources: {requests: {cpu: "1", memory: 2Gi}}
        topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: checkout}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-hktld9w9m
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: checkout, controller: true}]
  spec:
    replicas: 3
    template: {metadata: {labels: {app: checkout, pod-template-hash: hktld9w9m}}, spec: *spec}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: checkout-hktld9w9m-bmx5m
    namespace: shop
    labels: {app: checkout, pod-template-hash: hktld9w9m}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-hktld9w9m, controller: true}]
  spec: {<<: *spec, nodeName: workers-a2}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:25Z"}
- <<: *pod
  metadata: {<<: *metadata, name: checkout-hktld9w9m-7vjrr}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: checkout-hktld9w9m-zmrsh}
  spec: {<<: *spec, nodeName: workers-c2}
---
# Search runs only on nodes with fast disks.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: search, namespace: shop}
  spec:
    replicas: 2
    selector: {matchLabels: {app: search}}
    template:
      metadata: {labels: {app: search}}
      spec: &spec
        containers:
        - name: search
          image: registry.example.com/shop/search:stable
          resources: {requests: {cpu: "1", memory: 4Gi}}
        nodeSelector: {shop.example.com/disk: ssd}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: search-kml98cdcs
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: search, controller: true}]
  spec:
    replicas: 2
    template: {metadata: {labels: {app: search, pod-template-hash: kml98cdcs}}, spec: *spec}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: search-kml98cdcs-2lvw2
    namespace: shop
    labels: {app: search, pod-template-hash: kml98cdcs}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-kml98cdcs, controller: true}]
  spec: {<<: *spec, nodeName: workers-a2}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:40Z"}
- <<: *pod
  metadata: {<<: *metadata, name: search-kml98cdcs-t5ng4}
  spec: {<<: *spec, nodeName: workers-c2}
---
# Nobody wrote a budget for the mailer.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: mailer, namespace: shop}
  spec:
    replicas: 4
    selector: {matchLabels: {app: mailer}}
    template:
      metadata: {labels: {app: mailer}}
      spec: &spec
        containers:
        - name: mailer
          image: registry.example.com/shop/mailer:stable
          resources: {requests: {cpu: 100m, memory: 256Mi}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: mailer-jdrj22slh
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: mailer, controller: true}]
  spec:
    replicas: 4
    template: {metadata: {labels: {app: mailer, pod-template-hash: jdrj22slh}}, spec: *spec}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: mailer-jdrj22slh-pr6xn
    namespace: shop
    labels: {app: mailer, pod-template-hash: jdrj22slh}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: mailer-jdrj22slh, controller: true}]
  spec: {<<: *spec, nodeName: workers-a1}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:05Z"}
- <<: *pod
  metadata: {<<: *metadata, name: mailer-jdrj22slh-2wjnf}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: mailer-jdrj22slh-9c5kl}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: mailer-jdrj22slh-7xzkf}
  spec: {<<: *spec, nodeName: workers-c1}
---
# The ingress routers.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: router-default, namespace: openshift-ingress}
  spec:
    replicas: 2
    selector: {matchLabels: {app: router-default}}
    template:
      metadata: {labels: {app: router-default}}
      spec: &spec
        containers:
        - name: router
          image: registry.example.com/platform/router:stable
          resources: {requests: {cpu: 100m, memory: 256Mi}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: router-default-nhmsbcp5d
    namespace: openshift-ingress
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: router-default, controller: true}]
  spec:
    replicas: 2
    template: {metadata: {labels: {app: router-default, pod-template-hash: nhmsbcp5d}}, spec: *spec}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: router-default-nhmsbcp5d-m64nb
    namespace: openshift-ingress
    labels: {app: router-default, pod-template-hash: nhmsbcp5d}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: router-default-nhmsbcp5d, controller: true}]
  spec: {<<: *spec, nodeName: workers-b1}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:15Z"}
- <<: *pod
  metadata: {<<: *metadata, name: router-default-nhmsbcp5d-nmng7}
  spec: {<<: *spec, nodeName: workers-c2}
---
# DaemonSet pods are never evicted, but take room on the new nodes.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: dns-default, namespace: openshift-dns}
  spec:
    selector: {matchLabels: {app: dns-default}}
    template:
      metadata: {labels: {app: dns-default}}
      spec: &spec
        containers:
        - name: dns
          image: registry.example.com/platform/dns:stable
          resources: {requests: {cpu: 60m, memory: 110Mi}}
        nodeSelector: {kubernetes.io/os: linux}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: dns-default-smglq
    namespace: openshift-dns
    labels: {app: dns-default}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: dns-default, controller: true}]
  spec: {<<: *spec, nodeName: workers-a1}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:06Z"}
- <<: *pod
  metadata: {<<: *metadata, name: dns-default-zhnxb}
  spec: {<<: *spec, nodeName: workers-a2}
- <<: *pod
  metadata: {<<: *metadata, name: dns-default-pcshp}
  spec: {<<: *spec, nodeName: workers-b1}
- <<: *pod
  metadata: {<<: *metadata, name: dns-default-88pmx}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: dns-default-fsjrj}
  spec: {<<: *spec, nodeName: workers-c1}
- <<: *pod
  metadata: {<<: *metadata, name: dns-default-fccc6}
  spec: {<<: *spec, nodeName: workers-c2}
---
# This one also holds a port on every node.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: node-exporter, namespace: openshift-monitoring}
  spec:
    selector: {matchLabels: {app: node-exporter}}
    template:
      metadata: {labels: {app: node-exporter}}
      spec: &spec
        containers:
        - name: node-exporter
          image: registry.example.com/platform/node-exporter:stable
          resources: {requests: {cpu: 10m, memory: 48Mi}}
          ports: [{containerPort: 9100}]
        hostNetwork: true
        tolerations: [{operator: Exists}]
- &pod
  apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: node-exporter-kncf9
    namespace: openshift-monitoring
    labels: {app: node-exporter}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: node-exporter, controller: true}]
  spec: {<<: *spec, nodeName: workers-a1}
  status:
    phase: Running
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-10-05T08:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-10-05T08:00:04Z"}
- <<: *pod
  metadata: {<<: *metadata, name: node-exporter-vm7r2}
  spec: {<<: *spec, nodeName: workers-a2}
- <<: *pod
  metadata: {<<: *metadata, name: node-exporter-jtjks}
  spec: {<<: *spec, nodeName: workers-b1}
- <<: *pod
  metadata: {<<: *metadata, name: node-exporter-rtckr}
  spec: {<<: *spec, nodeName: workers-b2}
- <<: *pod
  metadata: {<<: *metadata, name: node-exporter-sk2r9}
  spec: {<<: *spec, nodeName: workers-c1}
- <<: *pod
  metadata: {<<: *metadata, name: node-exporter-jtjcc}
  spec: {<<: *spec, nodeName: workers-c2}
