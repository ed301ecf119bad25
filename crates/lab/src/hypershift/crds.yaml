# The fields of HyperShift's and Cluster API's kinds that a migration touches.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepools.hypershift.openshift.io}
spec:
  group: hypershift.openshift.io
  scope: Namespaced
  names: {kind: NodePool, plural: nodepools, shortNames: [np]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      additionalPrinterColumns:
        - {name: Desired, type: integer, jsonPath: .spec.replicas}
        - {name: Current, type: integer, jsonPath: .status.replicas}
        - {name: Stream, type: string, jsonPath: .status.osImageStream.name}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [clusterName, management, platform, release]
              x-kubernetes-validations:
                - rule: "!has(self.replicas) || !has(self.autoScaling)"
                  message: set replicas or autoScaling, not both
                - rule: "!has(oldSelf.osImageStream) || has(self.osImageStream)"
                  message: osImageStream cannot be removed
              properties:
                osImageStream:
                  type: object
                  required: [name]
                  properties:
                    name:
                      type: string
                      enum: [rhel-9, rhel-10]
                      x-kubernetes-validations:
                        - rule: "oldSelf != 'rhel-10' || self == 'rhel-10'"
                          message: the stream cannot be downgraded
                clusterName:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]
                arch: {type: string, default: amd64, enum: [amd64, arm64, ppc64le, s390x]}
                release: {type: object, required: [image], properties: {image: {type: string}}}
                replicas: {type: integer, minimum: 0}
                autoScaling:
                  type: object
                  required: [min, max]
                  properties: {min: {type: integer, minimum: 0}, max: {type: integer, minimum: 1}}
                  x-kubernetes-validations: [{rule: self.max >= self.min, message: max is below min}]
                management:
                  type: object
                  required: [upgradeType]
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    upgradeType:
                      type: string
                      enum: [Replace, InPlace]
                      x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]
                platform: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                config: &list {type: array, items: *open}
                tuningConfig: *list
                taints: *list
                nodeLabels: {type: object, additionalProperties: {type: string}}
                nodeDrainTimeout: {type: string}
                nodeVolumeDetachTimeout: {type: string}
                pausedUntil: {type: string}
            status:
              type: object
              properties:
                osImageStream: {type: object, properties: {name: {type: string}}}
                replicas: {type: integer}
                version: {type: string}
                conditions: *list
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hostedclusters.hypershift.openshift.io}
spec:
  group: hypershift.openshift.io
  scope: Namespaced
  names: {kind: HostedCluster, plural: hostedclusters, shortNames: [hc]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machines.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
