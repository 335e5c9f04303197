# An administrator's install that watches one namespace, with a CRD that something else manages.
watchNamespaces: [default]
crd: {install: false}
networkPolicy: {enabled: true}
replicas: 1
