# Each value down to `monitoring` is the option of `osstream install` with that name.

# Where the operator runs. Empty means the release's namespace, or osstream-system if that is `default`.
namespace: ""
# The image of the operator and the agent. Empty means localhost/osstream at this version.
image: ""

# Adds OpenShift's kinds, the admission policies and the agent, which starts to update every node
# that a pool selects. Never on a cluster with the Machine Config Operator.
standalone: false
# Lets the operator set the versions of Cluster API's objects.
distributionVersions: false
# Adds the rights that NodePools need: to drain and delete Nodes, and to write bootstrap tokens and
# Cluster API's objects.
nodePools: false
# Installs only the CustomResourceDefinitions.
crdsOnly: false

# Catalogs in these namespaces may use their pull secrets.
catalogNamespaces: []
# The operator runs the Migrations of these namespaces, as their ServiceAccounts.
migrationNamespaces: []
# Migrations may call these addresses, and all below them.
allowUrls: []

featureGates:
  # Off, no catalog is published and every pool gets the legacy image.
  OSStreams: true

# These three need `standalone`.
# The image in which buildah builds layered OS images. Empty means the buildah project's.
builderImage: ""
# Where new machines reach the Ignition endpoint. Empty means its Service.
ignitionUrl: ""
# A TLS Secret for that endpoint. Empty means a certificate that the operator makes.
ignitionTlsSecret: ""

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
  prometheus: false
  # A ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false
  # More labels for those objects, such as the one that your Prometheus selects by.
  labels: {}
