# Fault: left over from `kubectl run`. No controller would make it again after an eviction.
apiVersion: v1
kind: Pod
metadata: {name: debug-shell, namespace: shop, labels: {run: debug-shell}}
spec:
  nodeName: workers-b2
  containers: [{name: shell, image: "registry.example.com/tools/shell:stable"}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
