apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec:
  minAvailable: 2
  selector: {matchLabels: {app: db}}
status: {expectedPods: 3, currentHealthy: 3, desiredHealthy: 2, disruptionsAllowed: 1}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: storefront, namespace: shop}
spec:
  maxUnavailable: 33%
  selector: {matchLabels: {app: storefront}}
status: {expectedPods: 6, currentHealthy: 6, desiredHealthy: 4, disruptionsAllowed: 2}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: shop}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: checkout}}
status: {expectedPods: 3, currentHealthy: 3, desiredHealthy: 2, disruptionsAllowed: 1}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: search, namespace: shop}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: search}}
status: {expectedPods: 2, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: router-default, namespace: openshift-ingress}
spec:
  maxUnavailable: 50%
  selector: {matchLabels: {app: router-default}}
status: {expectedPods: 2, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1}
