# Generated from `osstream install`; see docs/install.md.
apiVersion: v2
name: osstream
description: Moves Kubernetes node pools from one operating-system stream to another, without an outage
version: 0.1.0
appVersion: "0.1.0"
