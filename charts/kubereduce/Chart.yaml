apiVersion: v2
name: kubereduce
description: MapReduce for Kubernetes, in Python
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
