# The database's volumes. Each is tied to a zone, not to a node.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: zonal-block}
provisioner: csi.kubevirt.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-0, namespace: shop}
spec: {accessModes: [ReadWriteOnce], storageClassName: zonal-block, volumeName: pv-db-0}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-db-0}
spec:
  capacity: {storage: 200Gi}
  storageClassName: zonal-block
  claimRef: {namespace: shop, name: data-db-0}
  csi: {driver: csi.kubevirt.io, volumeHandle: db-0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [north-a]}]
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-1, namespace: shop}
spec: {accessModes: [ReadWriteOnce], storageClassName: zonal-block, volumeName: pv-db-1}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-db-1}
spec:
  capacity: {storage: 200Gi}
  storageClassName: zonal-block
  claimRef: {namespace: shop, name: data-db-1}
  csi: {driver: csi.kubevirt.io, volumeHandle: db-1}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [north-b]}]
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-2, namespace: shop}
spec: {accessModes: [ReadWriteOnce], storageClassName: zonal-block, volumeName: pv-db-2}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-db-2}
spec:
  capacity: {storage: 200Gi}
  storageClassName: zonal-block
  claimRef: {namespace: shop, name: data-db-2}
  csi: {driver: csi.kubevirt.io, volumeHandle: db-2}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [north-c]}]
status: {phase: Bound}
