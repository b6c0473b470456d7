# The cluster of `make cluster` and of the kind tests.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - {role: control-plane, image: "kindest/node:v1.34.3"}
  - {role: worker, image: "kindest/node:v1.34.3"}
  - {role: worker, image: "kindest/node:v1.34.3"}
# For the test that adds a sidecar to task pods.
featureGates: {MutatingAdmissionPolicy: true}
runtimeConfig: {admissionregistration.k8s.io/v1beta1: "true"}
kubeadmConfigPatches:
  # Notice a dead node in 15 s, not 50. A lone control plane on a busy machine is better off with
  # no lease to lose.
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs: {node-monitor-grace-period: 15s, node-monitor-period: 1s, leader-elect: "false"}
    scheduler:
      extraArgs: {leader-elect: "false"}
  - |
    kind: KubeletConfiguration
    nodeLeaseDurationSeconds: 8
