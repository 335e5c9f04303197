# The starting point of docs/walkthrough.md: three members that run as root and keep private files.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: journal
  labels:
    app: journal
spec:
  replicas: 3
  serviceName: journal
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: journal
  template:
    metadata:
      labels:
        app: journal
    spec:
      securityContext: {runAsUser: 0}
      containers:
        - name: journal
          image: docker.io/library/busybox:1.37.0
          command:
            - sh
            - -ec
            - |
              umask 077
              mkdir -p /data/journal
              echo "started as user $(id -u)" >> /data/journal/log
              touch /run/journal/ready
              trap exit TERM
              sleep 2147483647 & wait
          readinessProbe:
            exec:
              command: [test, -e, /run/journal/ready]
            periodSeconds: 1
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /run/journal}
      volumes:
        - {name: run, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
