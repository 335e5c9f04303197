# The least that it can be given: Roles only, in two namespaces, and no hooks.
watchNamespaces: [default, kube-public]
rbac: {namespaced: true, exec: false, finalizers: false}
plan:
  enabled: true
  hooks: [pre-install, pre-upgrade]
