{{- /* Generated from `osstream install`; see docs/install.md. */}}
{{- $namespace := include "osstream.namespace" . }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: bootcstreams.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: BootcStream
    plural: bootcstreams
    singular: bootcstream
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.osImage
      name: Image
      type: string
    - jsonPath: .spec.updatePolicy
      name: Updates
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpdateAvailable")].status
      name: UpdateAvailable
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Adds a stream of the same name to the cluster's catalog, from any bootc image.
        properties:
          spec:
            description: The images to follow.
            properties:
              bootImages:
                description: A ConfigMap in the operator's namespace whose key stream holds CoreOS stream metadata.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              intervalSeconds:
                description: How often to look at the tags, in seconds. One hour if unset.
                format: int32
                minimum: 1.0
                type: integer
              osExtensionsImage:
                description: The image with the packages of extensions. Without it, the stream has no extensions.
                maxLength: 1024
                minLength: 1
                type: string
              osImage:
                description: The bootable image. In NAME:TAG@DIGEST the digest is what runs, and the tag is followed.
                maxLength: 1024
                minLength: 1
                type: string
              registry:
                description: How to reach the registry.
                properties:
                  mirrors:
                    description: Mirrors to try first for images that are named by digest.
                    items:
                      properties:
                        mirrors:
                          description: Places that hold copies, in the order to try.
                          items:
                            type: string
                          maxItems: 255
                          type: array
                          x-kubernetes-list-type: atomic
                        source:
                          description: A registry, or a repository in one.
                          maxLength: 447
                          minLength: 1
                          type: string
                      required:
                      - source
                      type: object
                    maxItems: 255
                    type: array
                    x-kubernetes-list-type: atomic
                  pullSecret:
                    description: A Secret with the key .dockerconfigjson.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  registriesConf:
                    description: A ConfigMap with the key registries.conf.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  signingKeys:
                    description: |-
                      A ConfigMap whose values are cosign public keys. Only images that one of them signed are
                      used. A BootcStream that names none takes those of the ClusterStreamCatalog.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  trustedCA:
                    description: A ConfigMap whose values are PEM certificates to trust, besides the usual ones.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                type: object
              updatePolicy:
                default: Manual
                description: |-
                  Whether a tag's new digest waits in status.offered (Manual) or enters the catalog, and so
                  reaches every pool on this stream (Automatic).
                enum:
                - Manual
                - Automatic
                type: string
            required:
            - osImage
            type: object
          status:
            description: What the tags were pinned to.
            properties:
              conditions:
                description: Ready, Degraded and UpdateAvailable.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              current:
                description: The digests that the stream stands for.
                properties:
                  osExtensionsImage:
                    description: The image with the packages of extensions. Without it, the stream has no extensions.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  osImage:
                    description: The bootable image. In NAME:TAG@DIGEST the digest is what runs, and the tag is followed.
                    maxLength: 1024
                    minLength: 1
                    type: string
                required:
                - osImage
                type: object
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              offered:
                description: Where the tags point now, if that differs. Copy it into the spec to accept it.
                properties:
                  osExtensionsImage:
                    description: The image with the packages of extensions. Without it, the stream has no extensions.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  osImage:
                    description: The bootable image. In NAME:TAG@DIGEST the digest is what runs, and the tag is followed.
                    maxLength: 1024
                    minLength: 1
                    type: string
                required:
                - osImage
                type: object
            type: object
        required:
        - spec
        title: BootcStream
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: clusterstreamcatalogs.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: ClusterStreamCatalog
    plural: clusterstreamcatalogs
    singular: clusterstreamcatalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.release.version
      name: Release
      type: string
    - jsonPath: .status.defaultStream
      name: Default
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The sources, health and boot images of the cluster's OSImageStream. There is one, named cluster.
        properties:
          spec:
            description: |-
              The sources besides BootcStreams. A stream of the release replaces one of the legacy ConfigMap,
              and a BootcStream replaces both.
            properties:
              imageStream:
                description: |-
                  A ConfigMap in the operator's namespace whose key image-references holds an ImageStream. It
                  is read in place of the release's list of images.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              registry:
                description: How to reach the registries.
                properties:
                  mirrors:
                    description: Mirrors to try first for images that are named by digest.
                    items:
                      properties:
                        mirrors:
                          description: Places that hold copies, in the order to try.
                          items:
                            type: string
                          maxItems: 255
                          type: array
                          x-kubernetes-list-type: atomic
                        source:
                          description: A registry, or a repository in one.
                          maxLength: 447
                          minLength: 1
                          type: string
                      required:
                      - source
                      type: object
                    maxItems: 255
                    type: array
                    x-kubernetes-list-type: atomic
                  pullSecret:
                    description: A Secret with the key .dockerconfigjson.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  registriesConf:
                    description: A ConfigMap with the key registries.conf.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  signingKeys:
                    description: |-
                      A ConfigMap whose values are cosign public keys. Only images that one of them signed are
                      used. A BootcStream that names none takes those of the ClusterStreamCatalog.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  trustedCA:
                    description: A ConfigMap whose values are PEM certificates to trust, besides the usual ones.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                type: object
              releaseImage:
                description: An OpenShift or OKD release image. A tag is resolved once, and again when this field changes.
                maxLength: 1024
                minLength: 1
                type: string
            type: object
          status:
            description: The last good catalog, and whether it is current.
            properties:
              availableStreams:
                description: The streams, by name.
                items:
                  description: A stream and the images that it stands for.
                  properties:
                    name:
                      description: What pools call it, such as rhel-10.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    osExtensionsImage:
                      description: The image with the packages of extensions, by digest. A stream that has none repeats osImage.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                    osImage:
                      description: The bootable image, by digest.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                  required:
                  - name
                  - osExtensionsImage
                  - osImage
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              bootImages:
                description: For each stream that has boot images, its CoreOS stream metadata.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: Ready and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              defaultStream:
                description: The stream of pools that name none.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              release:
                description: The release that the streams were read from.
                properties:
                  image:
                    description: The image as it was asked for, with the digest that it had.
                    type: string
                  kubernetesVersion:
                    description: The version of its Kubernetes, such as 1.36.2.
                    type: string
                  version:
                    description: Its version, such as 5.0.0.
                    type: string
                required:
                - image
                type: object
            type: object
        required:
        - spec
        title: ClusterStreamCatalog
        type: object
        x-kubernetes-validations:
        - message: "there is only one: name it cluster"
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: migrations.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: Migration
    plural: migrations
    shortNames:
    - osmig
    singular: migration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.to
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.pool
      name: Pool
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Moves pools to an OS stream, one after the other, as `osstream migrate` does.
        properties:
          spec:
            description: What to move, and how. Each option of `osstream migrate` is a field of the same name.
            properties:
              accept:
                description: Findings to waive, each as ID or ID:OBJECT, or as `{id, object, reason, until}`.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              approved:
                additionalProperties:
                  format: int64
                  type: integer
                description: For an entry of pools, the number of the last stage that is approved.
                type: object
              attempt:
                description: |-
                  Any change of the spec retries a move that stopped or was rolled back. Raise this to change
                  nothing else.
                format: int64
                type: integer
              canary:
                description: The node that moves first.
                minLength: 1
                type: string
              carryLabels:
                description: Copy hand-applied labels from the old nodes to the new.
                type: boolean
              drainDeadline:
                description: Pause when a node takes longer than this to empty.
                x-kubernetes-int-or-string: true
              finish:
                description: Delete each old pool once it is verified empty.
                type: boolean
              gates:
                description: What counts as healthy, where the defaults do not fit.
                properties:
                  grace:
                    description: How long something may be unhealthy before the gate fails.
                    x-kubernetes-int-or-string: true
                  maxRestarts:
                    description: Restarts of a container beyond the most that its workload had before.
                    format: int64
                    minimum: 0.0
                    type: integer
                  objects:
                    description: Objects that must be healthy before and after each stage.
                    items:
                      description: Give either a condition, or a field and its values.
                      properties:
                        apiVersion:
                          description: Such as ceph.rook.io/v1.
                          type: string
                        condition:
                          description: The type of a condition that must be true.
                          type: string
                        field:
                          description: A path such as status.ceph.health.
                          type: string
                        kind:
                          description: Such as CephCluster.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace, in the cluster that has the nodes.
                          type: string
                        values:
                          description: The values of that field that pass.
                          items:
                            type: string
                          type: array
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    type: array
                  queries:
                    description: Instant PromQL queries, each of whose series must keep within its bounds.
                    items:
                      properties:
                        max:
                          description: The highest value that passes.
                          format: double
                          type: number
                        maxDecrease:
                          description: "How far it may fall below its value before the move: a number, or a percentage."
                          x-kubernetes-preserve-unknown-fields: true
                        maxIncrease:
                          description: "How far it may rise above its value before the move: a number, or a percentage."
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          description: The lowest value that passes.
                          format: double
                          type: number
                        name:
                          description: How messages name it.
                          type: string
                        query:
                          description: The PromQL expression.
                          type: string
                        server:
                          description: Prometheus, without /api/v1/query.
                          properties:
                            secret:
                              description: A Secret in this namespace, with any of the keys url, token and ca.crt.
                              type: string
                            url:
                              description: An address that the operator's --allow-url covers.
                              type: string
                          type: object
                      required:
                      - name
                      - query
                      - server
                      type: object
                    type: array
                type: object
              growByStage:
                description: Add the new nodes stage by stage.
                type: boolean
              hooks:
                description: Jobs and HTTP calls around each stage or node.
                items:
                  description: Give exactly one of job and http.
                  properties:
                    http:
                      description: A POST of JSON.
                      properties:
                        secret:
                          description: A Secret in this namespace, with any of the keys url, token and ca.crt.
                          type: string
                        url:
                          description: An address that the operator's --allow-url covers.
                          type: string
                      type: object
                    job:
                      description: A Job in this namespace.
                      properties:
                        command:
                          description: In place of the image's entry point.
                          items:
                            type: string
                          type: array
                        image:
                          description: The container's image.
                          type: string
                        runAsUser:
                          description: The container's user. Pod Security's restricted level needs one other than root.
                          format: int64
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        serviceAccountName:
                          description: The pod's account. You must be allowed to impersonate it.
                          minLength: 1
                          type: string
                      required:
                      - image
                      - serviceAccountName
                      type: object
                    name:
                      description: Up to 30 lower-case letters, digits and hyphens.
                      type: string
                    timeout:
                      description: It fails after this long. Ten minutes if unset.
                      x-kubernetes-int-or-string: true
                    when:
                      description: The moment at which it runs.
                      enum:
                      - BeforeStage
                      - BeforeNode
                      - AfterNode
                      - AfterStage
                      type: string
                  required:
                  - name
                  - when
                  type: object
                maxItems: 16
                type: array
              image:
                description: The new pool's boot image, in the platform's form.
                minLength: 1
                type: string
              into:
                description: A pool that you made, in place of a clone.
                type: string
              keep:
                description: Pods with these labels stay where they are, on a shrunken old pool.
                type: string
              maxUnavailable:
                description: How many nodes of a MachineConfigPool update at once, such as 2 or 25%.
                x-kubernetes-int-or-string: true
              newName:
                description: The new pool's name.
                type: string
              noCanary:
                description: Set the stream on a MachineConfigPool itself at once.
                type: boolean
              notify:
                description: Webhooks that are told how it goes.
                items:
                  properties:
                    secret:
                      description: A Secret in this namespace, with any of the keys url, token and ca.crt.
                      type: string
                    url:
                      description: An address that the operator's --allow-url covers.
                      type: string
                  type: object
                type: array
              onFailure:
                description: What follows a failed gate, hook or node. Pause if unset.
                enum:
                - Pause
                - Rollback
                type: string
              patch:
                description: |-
                  A merge patch to the new pool's manifest, as YAML or JSON text. An object would lose its
                  nulls to `kubectl apply`.
                type: string
              paused:
                description: Start nothing more. Before the move, plan it and wait.
                type: boolean
              pools:
                description: |-
                  The pools of this namespace, in order, as NAME or KIND/NAME. MachineConfigPools count as
                  being in kube-system.
                items:
                  maxLength: 400
                  minLength: 1
                  type: string
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              provisionOnly:
                description: Stop once the new nodes are ready, with nothing cordoned.
                type: boolean
              provisionTimeout:
                description: Stop if the new nodes are not all ready after this long.
                x-kubernetes-int-or-string: true
              rebootTime:
                description: How long the rehearsal takes a node to update and reboot.
                x-kubernetes-int-or-string: true
              replicas:
                description: The new pool's number of nodes.
                format: int32
                maximum: 10000.0
                minimum: 0.0
                type: integer
              retireEarly:
                description: Delete each old node once it is empty.
                type: boolean
              rollback:
                description: Undo every move that has not finished, the last one first.
                type: boolean
              serviceAccountName:
                description: The account of this namespace that makes every request. You must be allowed to impersonate it.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                - message: cannot be changed
                  rule: self == oldSelf
              soak:
                description: How long each workload's first pod on the new OS is watched before the rest follow. 2m if unset.
                x-kubernetes-int-or-string: true
              stages:
                description: Batches of nodes. The last repeats until no node is left.
                items:
                  description: Give exactly one of nodes, zone and node.
                  properties:
                    approval:
                      description: The next stage waits for spec.approved, or for `osstream approve`.
                      type: boolean
                    node:
                      description: One node's name.
                      type: string
                    nodes:
                      description: A number, or a percentage of the pool.
                      x-kubernetes-int-or-string: true
                    soak:
                      description: How long its nodes are watched before the next stage, such as 30m.
                      x-kubernetes-int-or-string: true
                    zone:
                      description: A zone's name, or * for the next one.
                      type: string
                  type: object
                type: array
              stallTimeout:
                description: Stop when nothing has moved for this long.
                x-kubernetes-int-or-string: true
              strategy:
                description: If unset, side-by-side, or rolling for an InPlace pool.
                enum:
                - side-by-side
                - rolling
                type: string
              surge:
                description: Start a lone or fully budgeted Deployment's new pod before its old one stops. True if unset.
                type: boolean
              surgeAll:
                description: Surge every Deployment, as many pods at once as its maxSurge allows.
                type: boolean
              targetContainerfile:
                description: The text of a layered pool's Containerfile on the target.
                type: string
              to:
                description: The stream to move to.
                minLength: 1
                type: string
              waitForJobs:
                description: Leave pods that run to completion alone for this long.
                x-kubernetes-int-or-string: true
              windows:
                description: Nothing disruptive starts outside these, each such as 'Sat,Sun 22:00-04:00 Europe/Berlin'.
                items:
                  type: string
                type: array
            required:
            - pools
            - serviceAccountName
            - to
            type: object
          status:
            properties:
              conditions:
                description: Ready (the spec is fulfilled), Progressing, AwaitingApproval, RolledBack and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: What it does or waits for, or why it cannot go on.
                type: string
              moves:
                description: One for each pool, in order.
                items:
                  properties:
                    generation:
                      description: The generation of the spec that was last applied to this move.
                      format: int64
                      type: integer
                    phase:
                      description: The phase of this pool's move.
                      enum:
                      - Pending
                      - Invalid
                      - Refused
                      - Blocked
                      - Running
                      - Paused
                      - AwaitingApproval
                      - Stopped
                      - Provisioned
                      - Migrated
                      - Finished
                      - RollingBack
                      - RolledBack
                      - Unknown
                      type: string
                    plan:
                      description: The outcome of the checks and the rehearsal.
                      properties:
                        estimatedSeconds:
                          description: How long the rehearsal took.
                          format: int64
                          type: integer
                        findings:
                          description: The most severe findings. `osstream plan` prints them all.
                          items:
                            properties:
                              fix:
                                description: What would clear it.
                                type: string
                              id:
                                description: What spec.accept and `osstream explain` take.
                                type: string
                              message:
                                description: What was found.
                                type: string
                              severity:
                                description: blocker, warning, unchecked or info.
                                type: string
                            required:
                            - id
                            - message
                            - severity
                            type: object
                          type: array
                        newPool:
                          description: The pool that takes the pods.
                          type: string
                        steps:
                          description: The first steps of the rehearsal.
                          items:
                            type: string
                          type: array
                        strategy:
                          description: side-by-side, rolling or in-place.
                          type: string
                        verdict:
                          description: ready, incomplete or blocked.
                          type: string
                        windows:
                          description: How many maintenance windows it needed.
                          format: int64
                          type: integer
                      required:
                      - strategy
                      - verdict
                      type: object
                    pool:
                      description: The entry of spec.pools.
                      type: string
                    progress:
                      description: What the step under way has done, such as '3/8 pods moved'.
                      type: string
                    record:
                      description: The record, for as long as it exists.
                      properties:
                        configMap:
                          description: The ConfigMap in this namespace that holds it.
                          type: string
                        id:
                          description: The ID with which the move labels the objects that it creates or cordons.
                          type: string
                        phase:
                          description: The record's phase, such as draining.
                          type: string
                        stage:
                          description: The number of the stage under way.
                          format: int64
                          type: integer
                        step:
                          description: What that stage does, such as soaking.
                          type: string
                      required:
                      - configMap
                      - id
                      - phase
                      type: object
                    stopped:
                      description: Why the move stopped.
                      properties:
                        details:
                          description: What was in the way, each with what would clear it.
                          items:
                            type: string
                          type: array
                        reason:
                          description: In one sentence.
                          type: string
                      required:
                      - reason
                      type: object
                    to:
                      description: The stream that it moves to.
                      type: string
                    turnedBack:
                      description: Why it began to roll back by itself.
                      properties:
                        details:
                          description: What was in the way, each with what would clear it.
                          items:
                            type: string
                          type: array
                        reason:
                          description: In one sentence.
                          type: string
                      required:
                      - reason
                      type: object
                    waitingFor:
                      description: What it waits for, each with what would end the wait.
                      items:
                        type: string
                      type: array
                  required:
                  - generation
                  - phase
                  - pool
                  - to
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              phase:
                description: The phase of the Migration as a whole.
                enum:
                - Pending
                - Invalid
                - Refused
                - Blocked
                - Running
                - Paused
                - AwaitingApproval
                - Stopped
                - Provisioned
                - Migrated
                - Finished
                - RollingBack
                - RolledBack
                - Unknown
                type: string
              pool:
                description: The pool that is moving, or is next to move.
                type: string
              progress:
                description: How far that pool has come.
                type: string
            type: object
        required:
        - spec
        title: Migration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: nodepools.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: NodePool
    plural: nodepools
    shortNames:
    - osnp
    singular: nodepool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.platform.type
      name: Platform
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Available
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Updated
      type: integer
    - jsonPath: .status.osImageStream.name
      name: Stream
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.distributionVersion
      name: Distribution
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Machines that run one OS stream and one Kubernetes version, on Docker or Cluster API.
        properties:
          spec:
            description: The machines to keep.
            properties:
              arch:
                default: amd64
                description: The machines' architecture.
                enum:
                - amd64
                - arm64
                - ppc64le
                - s390x
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              autoScaling:
                description: Bounds within which the cluster autoscaler sets the number of machines.
                properties:
                  max:
                    description: The most machines.
                    format: int32
                    maximum: 5000.0
                    minimum: 1.0
                    type: integer
                  min:
                    description: The fewest machines, and the number that a new pool starts with.
                    format: int32
                    minimum: 0.0
                    type: integer
                required:
                - max
                - min
                type: object
                x-kubernetes-validations:
                - message: max must be at least min
                  rule: self.max >= self.min
              bootImages:
                description: The image of each stream. The first entry that fits wins, and comes before the catalog.
                items:
                  properties:
                    arch:
                      description: Only for this architecture.
                      enum:
                      - amd64
                      - arm64
                      - ppc64le
                      - s390x
                      type: string
                    image:
                      description: "In the platform's form: a container image, an AMI, a template's name and so on."
                      maxLength: 1024
                      minLength: 1
                      type: string
                    stream:
                      description: The stream that the image is of.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    version:
                      description: Only for this Kubernetes version, such as v1.34.2, or for this minor, such as v1.34.
                      maxLength: 32
                      pattern: ^v?\d+\.\d+(\.\d+)?$
                      type: string
                  required:
                  - image
                  - stream
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              catalog:
                description: |-
                  The StreamCatalog, in this namespace, that has the boot images and the default stream. The
                  ClusterStreamCatalog if unset.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              clusterName:
                description: |-
                  The Cluster API Cluster, in this namespace, that the nodes join. Docker nodes join the
                  cluster that holds the pool, and this name only groups their pools.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              config:
                description: |-
                  ConfigMaps, in this namespace, whose key config holds MachineConfigs and
                  ContainerRuntimeConfigs.
                items:
                  description: Another object, by name alone.
                  properties:
                    name:
                      description: The object's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  required:
                  - name
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              distribution:
                description: Whose version distributionVersion is. It can be left out where only one distribution fits.
                maxLength: 63
                minLength: 1
                type: string
              distributionVersion:
                description: A distribution's own version, such as v4.17.0, from which the Kubernetes version follows.
                maxLength: 128
                minLength: 1
                type: string
              management:
                default:
                  upgradeType: Replace
                description: How a change reaches the machines.
                properties:
                  inPlace:
                    description: For InPlace.
                    properties:
                      maxUnavailable:
                        description: "Nodes that may be down at once: a count, or a percentage rounded down. At least 1."
                        minimum: 0.0
                        pattern: ^(100|[0-9]{1,2})%$
                        x-kubernetes-int-or-string: true
                    type: object
                  replace:
                    description: For Replace.
                    properties:
                      rollingUpdate:
                        description: The pace of RollingUpdate.
                        properties:
                          maxSurge:
                            description: "Machines above the wanted number: a count, or a percentage rounded up. 1 if unset."
                            minimum: 0.0
                            pattern: ^(100|[0-9]{1,2})%$
                            x-kubernetes-int-or-string: true
                          maxUnavailable:
                            description: "Machines missing from the wanted number: a count, or a percentage rounded down. 0 if unset."
                            minimum: 0.0
                            pattern: ^(100|[0-9]{1,2})%$
                            x-kubernetes-int-or-string: true
                        type: object
                      strategy:
                        default: RollingUpdate
                        description: With OnDelete, a machine is replaced only when you delete it.
                        enum:
                        - RollingUpdate
                        - OnDelete
                        type: string
                    type: object
                  upgradeType:
                    default: Replace
                    description: Replace makes new machines. InPlace keeps each Node, and changes what it runs.
                    enum:
                    - Replace
                    - InPlace
                    type: string
                    x-kubernetes-validations:
                    - message: cannot be changed
                      rule: self == oldSelf
                type: object
              nodeLabels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels that each Node gets once, when it joins.
                maxProperties: 100
                type: object
                x-kubernetes-validations:
                - message: each key must be a label's key, such as example.com/tier
                  rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
              nodeStartupTimeoutSeconds:
                description: How long a machine may take to become a ready Node before it is reported. 600 if unset.
                format: int32
                minimum: 1.0
                type: integer
              osImageStream:
                description: The stream to run. Without it the pool keeps the default that it started with.
                properties:
                  name:
                    description: Such as rhel-10. Within one family, the number can only rise.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - messageExpression: "'OS stream downgrade from ' + oldSelf + ' to ' + self + ' is not allowed; create a new NodePool instead'"
                      rule: "!(self.matches('-[0-9]{1,9}$') && oldSelf.matches('-[0-9]{1,9}$') && self.substring(0, self.lastIndexOf('-')) == oldSelf.substring(0, oldSelf.lastIndexOf('-')) && int(self.substring(self.lastIndexOf('-') + 1)) < int(oldSelf.substring(oldSelf.lastIndexOf('-') + 1)))"
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              pausedUntil:
                description: "\"true\", or an RFC 3339 time: until then no machine is made, changed or removed."
                maxLength: 35
                type: string
                x-kubernetes-validations:
                - message: write true, false or a time such as 2030-01-31T06:00:00Z
                  rule: self.matches(r'^(true|false|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))$')
              platform:
                description: Who supplies the machines.
                properties:
                  clusterAPI:
                    description: For ClusterAPI.
                    properties:
                      bootstrap:
                        description: How a machine joins.
                        properties:
                          configRef:
                            description: A bootstrap template in this namespace, such as a KubeadmConfigTemplate.
                            properties:
                              apiGroup:
                                description: Such as infrastructure.cluster.x-k8s.io.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                              kind:
                                description: Such as AWSMachineTemplate.
                                maxLength: 63
                                pattern: ^[A-Za-z][A-Za-z0-9]*$
                                type: string
                              name:
                                description: The template's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                            required:
                            - apiGroup
                            - kind
                            - name
                            type: object
                          dataSecretName:
                            description: A Secret in this namespace that holds the bootstrap data.
                            maxLength: 253
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                        type: object
                        x-kubernetes-validations:
                        - message: give either configRef or dataSecretName
                          rule: has(self.configRef) != has(self.dataSecretName)
                      failureDomain:
                        description: The failure domain of the machines.
                        maxLength: 256
                        minLength: 1
                        type: string
                      image:
                        description: An image that overrides the stream's. It is not checked against the stream.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      infrastructureRef:
                        description: The machine template to copy, in this namespace. The copy gets the stream's image.
                        properties:
                          apiGroup:
                            description: Such as infrastructure.cluster.x-k8s.io.
                            maxLength: 253
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                          kind:
                            description: Such as AWSMachineTemplate.
                            maxLength: 63
                            pattern: ^[A-Za-z][A-Za-z0-9]*$
                            type: string
                          name:
                            description: The template's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      region:
                        description: For a catalog that has an image in each region.
                        maxLength: 63
                        minLength: 1
                        type: string
                      variant:
                        description: Another of the catalog's images for the platform, such as hyperVGen1.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - bootstrap
                    - infrastructureRef
                    type: object
                  docker:
                    description: For Docker. The engine and the containers' privileges are settings of the operator.
                    properties:
                      image:
                        description: A node image that overrides the stream's. It is not checked against the stream.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    type: object
                  type:
                    description: The provider.
                    enum:
                    - Docker
                    - ClusterAPI
                    type: string
                    x-kubernetes-validations:
                    - message: cannot be changed
                      rule: self == oldSelf
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: type ClusterAPI needs clusterAPI, and no other type takes it
                  rule: has(self.clusterAPI) == (self.type == 'ClusterAPI')
                - message: docker needs type Docker
                  rule: "!has(self.docker) || self.type == 'Docker'"
              replicas:
                description: The number of machines. With neither this nor autoScaling there are none.
                format: int32
                maximum: 5000.0
                minimum: 0.0
                type: integer
              taints:
                description: Taints that each Node gets once, when it joins.
                items:
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - key
                - effect
                x-kubernetes-list-type: map
              version:
                description: The Kubernetes version, such as v1.34.0. Give this or distributionVersion.
                maxLength: 128
                pattern: ^v?(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                type: string
            required:
            - clusterName
            - platform
            type: object
            x-kubernetes-validations:
            - message: give either version or distributionVersion, never both
              rule: has(self.version) != has(self.distributionVersion)
            - message: distribution goes with distributionVersion
              rule: "!has(self.distribution) || has(self.distributionVersion)"
            - message: give replicas or autoScaling, not both
              rule: "!has(self.replicas) || !has(self.autoScaling)"
            - message: osImageStream cannot be removed once set; create a new NodePool instead
              rule: "!has(oldSelf.osImageStream) || has(self.osImageStream)"
          status:
            description: What the machines run.
            properties:
              conditions:
                description: HyperShift's types, and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              desiredReplicas:
                description: The desired number of machines. With autoScaling, the spec does not give it.
                format: int32
                type: integer
              distributionVersion:
                description: The distribution's version that went with it.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              osImageStream:
                description: The stream of over half of the nodes. It does not prove that a move is complete.
                properties:
                  name:
                    description: A stream of the OSImageStream named cluster.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              replicas:
                default: 0
                description: Machines whose Node is ready.
                format: int32
                type: integer
              target:
                description: The last spec that passed every check, resolved. New machines are made from it.
                properties:
                  config:
                    description: A digest of the documents in spec.config. Absent where there are none.
                    type: string
                  distributionVersion:
                    description: The distribution's version that it follows from.
                    type: string
                  image:
                    description: The boot image. Absent where the template's own is used.
                    type: string
                  stream:
                    description: Absent for a pool that has no stream.
                    type: string
                  version:
                    description: The Kubernetes version.
                    type: string
                required:
                - version
                type: object
              updatedReplicas:
                default: 0
                description: Machines that run the target.
                format: int32
                type: integer
              version:
                description: The last Kubernetes version that reached every machine. Never a distribution's.
                type: string
            type: object
        required:
        - spec
        title: NodePool
        type: object
        x-kubernetes-validations:
        - message: the name becomes a label value, so keep it to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: poolimages.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: PoolImage
    plural: poolimages
    singular: poolimage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.stream
      name: Stream
      type: string
    - jsonPath: .status.origin
      name: Origin
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.osImage
      name: Image
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The images that the MachineConfigPool of the same name should run. The operator writes it.
        properties:
          spec:
            description: "Empty: the pool, its MachineConfigs and the catalog decide."
            type: object
          status:
            description: The pool's images. A pool that is refused has none.
            properties:
              conditions:
                description: Ready and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of this object that this status answers.
                format: int64
                type: integer
              origin:
                description: |-
                  What chose osImage: the pool's own stream (Pool), that of worker (Worker), the catalog's
                  default (Default), the legacy ConfigMap (Legacy) or an osImageURL (MachineConfig).
                enum:
                - Pool
                - Worker
                - Default
                - Legacy
                - MachineConfig
                type: string
              osExtensionsImage:
                description: The image with the packages of extensions, if there is one.
                type: string
              osImage:
                description: The bootable image.
                type: string
              poolGeneration:
                description: The generation of the pool that this status answers.
                format: int64
                type: integer
              stream:
                description: The stream of osImage, if it is from one.
                type: string
            type: object
        required:
        - spec
        title: PoolImage
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: streamcatalogs.osstream.dev
spec:
  group: osstream.dev
  names:
    categories:
    - osstream
    kind: StreamCatalog
    plural: streamcatalogs
    singular: streamcatalog
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.release.version
      name: Release
      type: string
    - jsonPath: .status.defaultStream
      name: Default
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The streams and boot images of one release. The operator keeps one for each HostedCluster.
        properties:
          spec:
            description: The release to read.
            properties:
              registry:
                description: How to reach the registries.
                properties:
                  mirrors:
                    description: Mirrors to try first for images that are named by digest.
                    items:
                      properties:
                        mirrors:
                          description: Places that hold copies, in the order to try.
                          items:
                            type: string
                          maxItems: 255
                          type: array
                          x-kubernetes-list-type: atomic
                        source:
                          description: A registry, or a repository in one.
                          maxLength: 447
                          minLength: 1
                          type: string
                      required:
                      - source
                      type: object
                    maxItems: 255
                    type: array
                    x-kubernetes-list-type: atomic
                  pullSecret:
                    description: A Secret with the key .dockerconfigjson.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  registriesConf:
                    description: A ConfigMap with the key registries.conf.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  signingKeys:
                    description: |-
                      A ConfigMap whose values are cosign public keys. Only images that one of them signed are
                      used. A BootcStream that names none takes those of the ClusterStreamCatalog.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                  trustedCA:
                    description: A ConfigMap whose values are PEM certificates to trust, besides the usual ones.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    required:
                    - name
                    type: object
                type: object
              releaseImage:
                description: An OpenShift or OKD release image. A tag is resolved once, and again when this field changes.
                maxLength: 1024
                minLength: 1
                type: string
            required:
            - releaseImage
            type: object
          status:
            description: The last good catalog, and whether it is current.
            properties:
              availableStreams:
                description: The streams, by name.
                items:
                  description: A stream and the images that it stands for.
                  properties:
                    name:
                      description: What pools call it, such as rhel-10.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    osExtensionsImage:
                      description: The image with the packages of extensions, by digest. A stream that has none repeats osImage.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                    osImage:
                      description: The bootable image, by digest.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                  required:
                  - name
                  - osExtensionsImage
                  - osImage
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              bootImages:
                description: For each stream that has boot images, its CoreOS stream metadata.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: Ready and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              defaultStream:
                description: The stream of pools that name none.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              release:
                description: The release that the streams were read from.
                properties:
                  image:
                    description: The image as it was asked for, with the digest that it had.
                    type: string
                  kubernetesVersion:
                    description: The version of its Kubernetes, such as 1.36.2.
                    type: string
                  version:
                    description: Its version, such as 5.0.0.
                    type: string
                required:
                - image
                type: object
            type: object
        required:
        - spec
        title: StreamCatalog
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: osimagestreams.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: OSImageStream
    plural: osimagestreams
    singular: osimagestream
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.defaultStream
      name: Default
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The OS streams that this cluster's pools can run. There is one, named cluster.
        properties:
          spec:
            description: The administrator's choices.
            properties:
              defaultStream:
                description: The stream of every pool that names none. Changing it moves all those pools.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
            required:
            - defaultStream
            type: object
          status:
            description: What the operator found.
            properties:
              availableStreams:
                description: Every stream that a pool may name.
                items:
                  description: A stream and the images that it stands for.
                  properties:
                    name:
                      description: What pools call it, such as rhel-10.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    osExtensionsImage:
                      description: The image with the packages of extensions, by digest. A stream that has none repeats osImage.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                    osImage:
                      description: The bootable image, by digest.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                  required:
                  - name
                  - osExtensionsImage
                  - osImage
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              defaultStream:
                description: The default that is in force.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
            required:
            - availableStreams
            - defaultStream
            type: object
            x-kubernetes-validations:
            - message: availableStreams lacks the stream that defaultStream names
              rule: self.availableStreams.exists(s, s.name == self.defaultStream)
        required:
        - spec
        title: OSImageStream
        type: object
        x-kubernetes-validations:
        - message: "there is only one: name it cluster"
          rule: self.metadata.name == 'cluster'
        - message: choose spec.defaultStream among the names in status.availableStreams
          rule: "!has(self.status) || !has(self.spec.defaultStream) || self.spec == oldSelf.spec || self.status.availableStreams.exists(s, s.name == self.spec.defaultStream)"
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The OS streams that this cluster's pools can run. Prefer version v1.
        properties:
          spec:
            description: The administrator's choices.
            properties:
              defaultStream:
                description: The stream of every pool that names none. Changing it moves all those pools.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
            type: object
            x-kubernetes-validations:
            - message: defaultStream can be changed, but not unset
              rule: has(self.defaultStream) || !has(oldSelf.defaultStream)
          status:
            description: What the operator found.
            properties:
              availableStreams:
                description: Every stream that a pool may name.
                items:
                  description: A stream and the images that it stands for.
                  properties:
                    name:
                      description: What pools call it, such as rhel-10.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    osExtensionsImage:
                      description: The image with the packages of extensions, by digest. A stream that has none repeats osImage.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                    osImage:
                      description: The bootable image, by digest.
                      maxLength: 447
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                        rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                      - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                        rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                  required:
                  - name
                  - osExtensionsImage
                  - osImage
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              defaultStream:
                description: The default that is in force.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: "!format.dns1123Subdomain().validate(self).hasValue()"
            required:
            - availableStreams
            - defaultStream
            type: object
            x-kubernetes-validations:
            - message: availableStreams lacks the stream that defaultStream names
              rule: self.availableStreams.exists(s, s.name == self.defaultStream)
        required:
        - spec
        title: OSImageStreamV1Alpha1
        type: object
        x-kubernetes-validations:
        - message: "there is only one: name it cluster"
          rule: self.metadata.name == 'cluster'
        - message: choose spec.defaultStream among the names in status.availableStreams
          rule: "!has(self.status) || !has(self.spec.defaultStream) || self.spec == oldSelf.spec || self.status.availableStreams.exists(s, s.name == self.spec.defaultStream)"
    served: true
    storage: false
    subresources:
      status: {}
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: machineconfigpools.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigPool
    plural: machineconfigpools
    shortNames:
    - mcp
    singular: machineconfigpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.configuration.name
      name: Config
      type: string
    - jsonPath: .status.conditions[?(@.type=="Updated")].status
      name: Updated
      type: string
    - jsonPath: .status.conditions[?(@.type=="Updating")].status
      name: Updating
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.machineCount
      name: MachineCount
      type: number
    - jsonPath: .status.readyMachineCount
      name: ReadyMachineCount
      type: number
    - jsonPath: .status.updatedMachineCount
      name: UpdatedMachineCount
      type: number
    - jsonPath: .status.degradedMachineCount
      name: DegradedMachineCount
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.osImageStream.name
      name: Stream
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Nodes that run the same configuration on the same OS stream, and update in turn.
        properties:
          spec:
            description: The pool's members, and what they should run.
            properties:
              configuration:
                description: The rendered MachineConfig that the nodes are moving to. The operator writes it.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  source:
                    description: The MachineConfigs that it was rendered from.
                    items:
                      description: A MachineConfig. Only its name matters.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  uid:
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              machineConfigSelector:
                description: Picks the MachineConfigs that are rendered for the pool.
                properties:
                  matchExpressions:
                    description: Tests that must all pass, by In, NotIn, Exists or DoesNotExist.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              maxUnavailable:
                description: "How many nodes may be down at once: a count or a percentage. One if unset."
                x-kubernetes-int-or-string: true
              nodeSelector:
                description: Picks the pool's nodes. An empty selector picks none.
                properties:
                  matchExpressions:
                    description: Tests that must all pass, by In, NotIn, Exists or DoesNotExist.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              osImageStream:
                description: The stream to run. Without it a custom pool follows worker, and the others the default.
                properties:
                  name:
                    description: A stream of the OSImageStream named cluster.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              paused:
                description: While true, no further node starts to update.
                type: boolean
              pinnedImageSets:
                description: Sets of images to keep on every node.
                items:
                  properties:
                    name:
                      description: The PinnedImageSet's name.
                      maxLength: 253
                      minLength: 1
                      pattern: ^([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9])(\.([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9]))*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: How far the nodes have come.
            properties:
              certExpirys:
                description: When the certificates on the nodes run out.
                items:
                  properties:
                    bundle:
                      description: The bundle that holds the certificate.
                      type: string
                    expiry:
                      description: The end of its validity.
                      format: date-time
                      type: string
                    subject:
                      description: Whom it was issued to.
                      type: string
                  required:
                  - bundle
                  - subject
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Updated, Updating, Degraded and their causes.
                items:
                  description: The older shape of a condition, in which any field may be missing.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              configuration:
                description: The last rendered MachineConfig that reached every node.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  source:
                    description: The MachineConfigs that it was rendered from.
                    items:
                      description: A MachineConfig. Only its name matters.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  uid:
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              degradedMachineCount:
                description: Nodes whose update failed.
                format: int32
                type: integer
              machineCount:
                description: Nodes in the pool.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              osImageStream:
                description: The stream of that configuration.
                properties:
                  name:
                    description: A stream of the OSImageStream named cluster.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              poolSynchronizersStatus:
                description: Node counts for work that runs beside the roll-out.
                items:
                  properties:
                    availableMachineCount:
                      format: int64
                      minimum: 0.0
                      type: integer
                    machineCount:
                      format: int64
                      minimum: 0.0
                      type: integer
                    observedGeneration:
                      description: The generation of the pool that these counts answer.
                      format: int64
                      minimum: 0.0
                      type: integer
                      x-kubernetes-validations:
                      - message: can only rise, or start again at 0
                        rule: self == 0 || self >= oldSelf
                    poolSynchronizerType:
                      description: The work that is counted.
                      enum:
                      - PinnedImageSets
                      maxLength: 256
                      type: string
                    readyMachineCount:
                      format: int64
                      minimum: 0.0
                      type: integer
                    unavailableMachineCount:
                      format: int64
                      minimum: 0.0
                      type: integer
                    updatedMachineCount:
                      format: int64
                      minimum: 0.0
                      type: integer
                  required:
                  - availableMachineCount
                  - machineCount
                  - poolSynchronizerType
                  - readyMachineCount
                  - unavailableMachineCount
                  - updatedMachineCount
                  type: object
                  x-kubernetes-validations:
                  - message: updatedMachineCount exceeds machineCount
                    rule: self.updatedMachineCount <= self.machineCount
                  - message: availableMachineCount exceeds machineCount
                    rule: self.availableMachineCount <= self.machineCount
                  - message: unavailableMachineCount exceeds machineCount
                    rule: self.unavailableMachineCount <= self.machineCount
                  - message: readyMachineCount exceeds machineCount
                    rule: self.readyMachineCount <= self.machineCount
                  - message: readyMachineCount exceeds availableMachineCount
                    rule: self.readyMachineCount <= self.availableMachineCount
                type: array
                x-kubernetes-list-map-keys:
                - poolSynchronizerType
                x-kubernetes-list-type: map
              readyMachineCount:
                description: Updated nodes that are also ready.
                format: int32
                type: integer
              unavailableMachineCount:
                description: Nodes that are updating or not ready.
                format: int32
                type: integer
              updatedMachineCount:
                description: Nodes on the wanted configuration.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: MachineConfigPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: machineconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfig
    plural: machineconfigs
    shortNames:
    - mc
    singular: machineconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version
      name: GeneratedByController
      type: string
    - jsonPath: .spec.config.ignition.version
      name: IgnitionVersion
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Files, units and kernel settings for the nodes of every pool that selects it.
        properties:
          spec:
            description: What to put on the host.
            properties:
              baseOSExtensionsContainerImage:
                description: An extensions image to use in place of the stream's.
                type: string
              config:
                description: An Ignition document.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              extensions:
                description: Extensions to install, such as usbguard.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              fips:
                description: Whether the host runs in FIPS mode.
                type: boolean
              kernelArguments:
                description: Words to add to the kernel's command line.
                items:
                  type: string
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              kernelType:
                description: "Which kernel to run: default, realtime or 64k-pages."
                type: string
              osImageURL:
                description: A bootable image to run in place of the stream's.
                type: string
            type: object
        title: MachineConfigDefinition
        type: object
    served: true
    storage: true
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: machineconfignodes.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigNode
    plural: machineconfignodes
    singular: machineconfignode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool.name
      name: PoolName
      type: string
    - jsonPath: .spec.configVersion.desired
      name: DesiredConfig
      type: string
    - jsonPath: .status.configVersion.current
      name: CurrentConfig
      type: string
    - jsonPath: .status.conditions[?(@.type=="Updated")].status
      name: Updated
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="UpdatePrepared")].status
      name: UpdatePrepared
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpdateExecuted")].status
      name: UpdateExecuted
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpdatePostActionComplete")].status
      name: UpdatePostActionComplete
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpdateComplete")].status
      name: UpdateComplete
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Resumed")].status
      name: Resumed
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="AppliedFilesAndOS")].status
      name: UpdatedFilesAndOS
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Cordoned")].status
      name: CordonedNode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: DrainedNode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="RebootedNode")].status
      name: RebootedNode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Uncordoned")].status
      name: UncordonedNode
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: What one node should run, and how far its update has come.
        properties:
          spec:
            description: The node and its target.
            properties:
              configImage:
                description: The layered image to reach, if the pool builds one.
                properties:
                  desiredImage:
                    description: The image, by digest.
                    maxLength: 447
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                      rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                    - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                      rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                required:
                - desiredImage
                type: object
              configVersion:
                description: The configuration to reach.
                properties:
                  desired:
                    description: A rendered MachineConfig.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - desired
                type: object
              node:
                description: The Node that this object follows.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              pool:
                description: The MachineConfigPool that owns the node.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
            required:
            - configVersion
            - node
            - pool
            type: object
          status:
            description: What the node reports.
            properties:
              conditions:
                description: One condition for each step of an update.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configImage:
                description: The layered image that the node has, and the one that it works toward.
                minProperties: 1
                properties:
                  currentImage:
                    description: The image that is booted.
                    maxLength: 447
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                      rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                    - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                      rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                  desiredImage:
                    description: The image that is being applied.
                    maxLength: 447
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                      rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                    - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                      rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                type: object
              configVersion:
                description: The configuration that the node has, and the one that it works toward.
                properties:
                  current:
                    description: The rendered MachineConfig that is applied.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  desired:
                    description: The rendered MachineConfig that is being applied.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - desired
                type: object
              internalReleaseImage:
                description: Releases that the node serves to a cluster without a registry.
                properties:
                  releases:
                    description: One entry for each release bundle.
                    items:
                      properties:
                        conditions:
                          description: Whether it can be pulled.
                          items:
                            properties:
                              lastTransitionTime:
                                format: date-time
                                type: string
                              message:
                                maxLength: 32768
                                type: string
                              observedGeneration:
                                format: int64
                                minimum: 0.0
                                type: integer
                              reason:
                                maxLength: 1024
                                minLength: 1
                                pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                                type: string
                              status:
                                enum:
                                - "True"
                                - "False"
                                - Unknown
                                type: string
                              type:
                                maxLength: 316
                                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                type: string
                            required:
                            - lastTransitionTime
                            - message
                            - reason
                            - status
                            - type
                            type: object
                          maxItems: 5
                          minItems: 1
                          type: array
                          x-kubernetes-list-map-keys:
                          - type
                          x-kubernetes-list-type: map
                        image:
                          description: Its release image, by digest.
                          maxLength: 447
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                            rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                          - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                            rule: self.matches(r'^(localhost|([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+)(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
                        name:
                          description: The bundle's name.
                          maxLength: 64
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: write it as ocp-release-bundle-X.Y.Z-SUFFIX
                            rule: self.matches(r'^ocp-release-bundle-([0-9]+\.){2}[0-9]+-[A-Za-z0-9._-]+$')
                      required:
                      - name
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - releases
                type: object
              irreconcilableChanges:
                description: Differences from the target that only a new machine can take on.
                items:
                  properties:
                    diff:
                      description: How it differs.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    fieldPath:
                      description: The field of the MachineConfig that differs.
                      maxLength: 70
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: name a field under spec
                        rule: self.startsWith('spec.')
                      - message: use letters, digits, '.', '[' and ']'
                        rule: self.matches(r'^[0-9a-zA-Z.\[\]]+$')
                  required:
                  - diff
                  - fieldPath
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - fieldPath
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                minimum: 1.0
                type: integer
                x-kubernetes-validations:
                - message: can only rise
                  rule: self >= oldSelf
              pinnedImageSets:
                description: Progress in pulling each set of pinned images.
                items:
                  properties:
                    currentGeneration:
                      description: The generation whose images are all on the node.
                      format: int32
                      minimum: 1.0
                      type: integer
                      x-kubernetes-validations:
                      - message: can only rise
                        rule: self >= oldSelf
                    desiredGeneration:
                      description: The generation that is being pulled.
                      format: int32
                      minimum: 1.0
                      type: integer
                      x-kubernetes-validations:
                      - message: can only rise
                        rule: self >= oldSelf
                    lastFailedGeneration:
                      description: The latest generation that could not be pulled.
                      format: int32
                      minimum: 1.0
                      type: integer
                      x-kubernetes-validations:
                      - message: can only rise
                        rule: self >= oldSelf
                    lastFailedGenerationError:
                      description: Why that generation could not be pulled.
                      maxLength: 32768
                      type: string
                    name:
                      description: The PinnedImageSet's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: currentGeneration is ahead of desiredGeneration
                    rule: "!has(self.currentGeneration) || !has(self.desiredGeneration) || self.currentGeneration <= self.desiredGeneration"
                  - message: lastFailedGeneration is ahead of desiredGeneration
                    rule: "!has(self.lastFailedGeneration) || !has(self.desiredGeneration) || self.lastFailedGeneration <= self.desiredGeneration"
                  - message: say in lastFailedGenerationError why lastFailedGeneration failed
                    rule: "!has(self.lastFailedGeneration) || has(self.lastFailedGenerationError)"
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: MachineConfigNode
        type: object
        x-kubernetes-validations:
        - message: give it the name of its node, as in spec.node.name
          rule: self.spec.node.name == self.metadata.name
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: containerruntimeconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: ContainerRuntimeConfig
    plural: containerruntimeconfigs
    shortNames:
    - ctrcfg
    singular: containerruntimeconfig
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Settings of the container runtime, for the pools that it selects.
        properties:
          spec:
            description: The settings, and where they apply.
            properties:
              containerRuntimeConfig:
                description: The settings themselves.
                properties:
                  additionalArtifactStores:
                    description: Further directories that hold OCI artifacts.
                    items:
                      properties:
                        path:
                          description: A directory on the host.
                          maxLength: 256
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: start the path with '/' and use letters, digits, '/', '.', '_' and '-'
                            rule: self.matches('^/[a-zA-Z0-9/._-]+$')
                          - message: write '/' in place of '//'
                            rule: "!self.contains('//')"
                      required:
                      - path
                      type: object
                    maxItems: 10
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: list each path once
                      rule: self.all(a, self.exists_one(b, b.path == a.path))
                  additionalImageStores:
                    description: Further directories that hold images.
                    items:
                      properties:
                        path:
                          description: A directory on the host.
                          maxLength: 256
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: start the path with '/' and use letters, digits, '/', '.', '_' and '-'
                            rule: self.matches('^/[a-zA-Z0-9/._-]+$')
                          - message: write '/' in place of '//'
                            rule: "!self.contains('//')"
                      required:
                      - path
                      type: object
                    maxItems: 10
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: list each path once
                      rule: self.all(a, self.exists_one(b, b.path == a.path))
                  additionalLayerStores:
                    description: Further directories that hold layers.
                    items:
                      properties:
                        path:
                          description: A directory on the host.
                          maxLength: 256
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: start the path with '/' and use letters, digits, '/', '.', '_' and '-'
                            rule: self.matches('^/[a-zA-Z0-9/._-]+$')
                          - message: write '/' in place of '//'
                            rule: "!self.contains('//')"
                      required:
                      - path
                      type: object
                    maxItems: 5
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: list each path once
                      rule: self.all(a, self.exists_one(b, b.path == a.path))
                  containerGomaxprocsBehavior:
                    description: Whether containers get a GOMAXPROCS that fits their CPU request.
                    enum:
                    - Autosize
                    - Disabled
                    type: string
                  defaultRuntime:
                    description: The OCI runtime that starts containers. RHEL 10 has only crun.
                    enum:
                    - crun
                    - runc
                    type: string
                  logLevel:
                    description: How much CRI-O logs, from fatal to debug.
                    type: string
                  logSizeMax:
                    description: The size at which a container's log is cut.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  overlaySize:
                    description: The most that a container may write to its own file system.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  pidsLimit:
                    description: The most processes that a container may run.
                    format: int64
                    type: integer
                type: object
              machineConfigPoolSelector:
                description: Picks pools by their labels.
                properties:
                  matchExpressions:
                    description: Tests that must all pass, by In, NotIn, Exists or DoesNotExist.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            required:
            - containerRuntimeConfig
            type: object
          status:
            description: Whether the settings were accepted.
            properties:
              conditions:
                description: Success or Failure, with the cause.
                items:
                  description: The older shape of a condition, in which any field may be missing.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: ContainerRuntimeConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: machineosconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineOSConfig
    plural: machineosconfigs
    singular: machineosconfig
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Asks that a pool run an image built on top of its stream's, and says how to build it.
        properties:
          spec:
            description: What to build, and where to push it.
            properties:
              baseImagePullSecret:
                description: The Secret that can pull the base image.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              containerFile:
                description: Build steps to add, for each architecture.
                items:
                  properties:
                    containerfileArch:
                      default: NoArch
                      description: The architecture that these steps are for. NoArch stands for all.
                      enum:
                      - ARM64
                      - AMD64
                      - PPC64LE
                      - S390X
                      - NoArch
                      type: string
                    content:
                      description: Containerfile instructions.
                      maxLength: 4096
                      type: string
                  required:
                  - content
                  type: object
                maxItems: 4
                minItems: 0
                type: array
                x-kubernetes-list-map-keys:
                - containerfileArch
                x-kubernetes-list-type: map
              imageBuilder:
                description: What runs the build.
                properties:
                  imageBuilderType:
                    description: Builds run as Kubernetes Jobs.
                    enum:
                    - Job
                    type: string
                required:
                - imageBuilderType
                type: object
              machineConfigPool:
                description: The pool that runs the image.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              renderedImagePushSecret:
                description: The Secret that can push there.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              renderedImagePushSpec:
                description: Where the built image goes.
                maxLength: 447
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: write the image as HOST[:PORT]/[PATH/]NAME:TAG, with a dot in the host
                  rule: self.matches(r'^(([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?(/[a-zA-Z0-9_-]{1,61})*/[a-zA-Z0-9_.-]+:[a-zA-Z0-9_.-]+|[^.]+\.[^.]+\.svc:[0-9]+/[^/]+/[^/]+:[^/]+)$')
            required:
            - imageBuilder
            - machineConfigPool
            - renderedImagePushSecret
            - renderedImagePushSpec
            type: object
          status:
            description: The latest build and its result.
            properties:
              conditions:
                description: The state of the builds.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentImagePullSpec:
                description: The built image, by digest.
                maxLength: 447
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                  rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                  rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
              machineOSBuild:
                description: The MachineOSBuild that made it.
                properties:
                  group:
                    description: Its API group.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  namespace:
                    description: Its namespace, if it has one.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits and inner '-'
                      rule: "!format.dns1123Label().validate(self).hasValue()"
                  resource:
                    description: Its kind, in the lower-case plural.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits and inner '-', with a letter first
                      rule: "!format.dns1035Label().validate(self).hasValue()"
                required:
                - group
                - name
                - resource
                type: object
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                minimum: 0.0
                type: integer
                x-kubernetes-validations:
                - message: can only rise
                  rule: self >= oldSelf
            type: object
        required:
        - spec
        title: MachineOSConfig
        type: object
        x-kubernetes-validations:
        - message: give it the name of its pool, as in spec.machineConfigPool.name
          optionalOldSelf: true
          rule: self.spec.machineConfigPool.name == self.metadata.name || (oldSelf.hasValue() && oldSelf.value().spec.machineConfigPool.name == self.spec.machineConfigPool.name)
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
{{- if $.Values.standalone }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: osstream
  name: machineosbuilds.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineOSBuild
    plural: machineosbuilds
    singular: machineosbuild
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Prepared")].status
      name: Prepared
      type: string
    - jsonPath: .status.conditions[?(@.type=="Building")].status
      name: Building
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      name: Succeeded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Interrupted")].status
      name: Interrupted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One build of a pool's layered image, from one rendered MachineConfig.
        properties:
          spec:
            description: The inputs, which never change.
            properties:
              machineConfig:
                description: The configuration that is built.
                properties:
                  name:
                    description: A rendered MachineConfig.
                    maxLength: 253
                    minLength: 10
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              machineOSConfig:
                description: The request that the build answers.
                properties:
                  name:
                    description: A MachineOSConfig.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                      rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                required:
                - name
                type: object
              renderedImagePushSpec:
                description: Where the built image goes.
                maxLength: 447
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: write the image as HOST[:PORT]/[PATH/]NAME:TAG, with a dot in the host
                  rule: self.matches(r'^(([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?(/[a-zA-Z0-9_-]{1,61})*/[a-zA-Z0-9_.-]+:[a-zA-Z0-9_.-]+|[^.]+\.[^.]+\.svc:[0-9]+/[^/]+/[^/]+:[^/]+)$')
            required:
            - machineConfig
            - machineOSConfig
            - renderedImagePushSpec
            type: object
            x-kubernetes-validations:
            - message: cannot be changed
              rule: self == oldSelf
          status:
            description: How the build went.
            properties:
              buildEnd:
                description: When it ended.
                format: date-time
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              buildStart:
                description: When it began.
                format: date-time
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              builder:
                description: What runs the build.
                properties:
                  imageBuilderType:
                    description: The kind of builder, such as Job.
                    type: string
                  job:
                    description: The Job.
                    properties:
                      group:
                        description: Its API group.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                          rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                      namespace:
                        description: Its namespace, if it has one.
                        maxLength: 63
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits and inner '-'
                          rule: "!format.dns1123Label().validate(self).hasValue()"
                      resource:
                        description: Its kind, in the lower-case plural.
                        maxLength: 63
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits and inner '-', with a letter first
                          rule: "!format.dns1035Label().validate(self).hasValue()"
                    required:
                    - group
                    - name
                    - resource
                    type: object
                required:
                - imageBuilderType
                type: object
                x-kubernetes-validations:
                - message: set job exactly when imageBuilderType is Job
                  rule: has(self.job) == (self.imageBuilderType == 'Job')
              conditions:
                description: Prepared and Building, then one of Succeeded, Failed and Interrupted for good.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: the build ended as Failed, which is final
                  rule: self == oldSelf || !oldSelf.exists(c, c.type == 'Failed' && c.status == 'True')
                - message: the build ended as Interrupted, which is final
                  rule: self == oldSelf || !oldSelf.exists(c, c.type == 'Interrupted' && c.status == 'True')
                - message: the build ended as Succeeded, which is final
                  rule: self == oldSelf || !oldSelf.exists(c, c.type == 'Succeeded' && c.status == 'True')
              digestedImagePushSpec:
                description: The pushed image, by digest.
                maxLength: 447
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "pin the image by digest: NAME@sha256: and 64 lower-case hex digits"
                  rule: self.matches('^[^@]*@sha256:[a-f0-9]{64}$')
                - message: write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag
                  rule: self.matches(r'^([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([a-zA-Z0-9_-]{0,61}/)?[a-zA-Z0-9_.-]*(@|$)')
              relatedObjects:
                description: Objects that were made for the build.
                items:
                  description: An object of any kind.
                  properties:
                    group:
                      description: Its API group.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    name:
                      description: Its name.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                    namespace:
                      description: Its namespace, if it has one.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits and inner '-'
                        rule: "!format.dns1123Label().validate(self).hasValue()"
                    resource:
                      description: Its kind, in the lower-case plural.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits and inner '-', with a letter first
                        rule: "!format.dns1035Label().validate(self).hasValue()"
                  required:
                  - group
                  - name
                  - resource
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-map-keys:
                - name
                - resource
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - message: buildEnd needs an earlier buildStart
              rule: "!has(self.buildEnd) || (has(self.buildStart) && self.buildStart < self.buildEnd)"
        required:
        - spec
        title: MachineOSBuild
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
