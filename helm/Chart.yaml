apiVersion: v2
name: changeover
description: Moves stateful workloads to a new user, one member at a time, with their data
type: application
version: 0.1.0
appVersion: 0.1.0
# The operator learns its own name from a SelfSubjectReview.
kubeVersion: ">=1.28.0-0"
keywords: [operator, statefulset, securitycontext]
