# Two memcached servers, each with a sidecar that logs its counters. Nothing is stored on disk.
apiVersion: v1
kind: Service
metadata:
  name: memcached
spec:
  clusterIP: None
  selector: {app: memcached}
  ports:
    - {name: memcached, port: 11211}
---
apiVersion: changeover.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: memcached
spec:
  replicas: 2
  serviceName: memcached
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: memcached}
  template:
    metadata:
      labels: {app: memcached}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: memcached
          image: registry.example/memcached:1.6 # yours: see README.md
          command: [memcached, --memory-limit=64]
          ports:
            - {name: memcached, containerPort: 11211}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            tcpSocket: {port: memcached}
            periodSeconds: 2
            timeoutSeconds: 5
        - name: stats
          image: registry.example/memcached:1.6 # yours: see README.md
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do
                printf 'stats\r\nquit\r\n' | nc -w 3 127.0.0.1 11211 | grep -E 'curr_items|get_hits|get_misses'
                sleep 10 &
                wait
              done
          # Its own user, which a change of the pod's leaves alone.
          securityContext:
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
