# A JSON patch. The container's values outrank the pod's, so both have to change.
- {op: replace, path: /spec/template/spec/securityContext/runAsUser, value: 2000}
- {op: replace, path: /spec/template/spec/securityContext/runAsGroup, value: 2000}
- {op: replace, path: /spec/template/spec/securityContext/fsGroup, value: 2000}
- {op: replace, path: /spec/template/spec/containers/0/securityContext/runAsUser, value: 2000}
- {op: replace, path: /spec/template/spec/containers/0/securityContext/runAsGroup, value: 2000}
