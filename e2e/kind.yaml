# The cluster of `make e2e-kind`. e2e/kind.py chooses its name and its version of Kubernetes.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
  - role: worker
  - role: worker
# Some tests imitate Istio or OpenShift with a MutatingAdmissionPolicy.
featureGates:
  MutatingAdmissionPolicy: true
runtimeConfig:
  admissionregistration.k8s.io/v1beta1: "true"
