"""The benchmark: the operator against kube-controller-manager's StatefulSet controller."""
