# Three members that keep their volumes when their user changes. Apply base.yaml first.
apiVersion: changeover.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: etcd
spec:
  replicas: 3
  serviceName: etcd
  podManagementPolicy: Parallel # no member is ready before a second one runs
  selector:
    matchLabels: {app: etcd}
  replacement:
    strategy: Reown
    hooks:
      healthy:
        command: [etcdctl, endpoint, health, --cluster]
      isLeader:
        command: [sh, /scripts/member.sh, is-leader]
      handover:
        command: [sh, /scripts/member.sh, handover]
  template:
    metadata:
      labels: {app: etcd}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      enableServiceLinks: false # etcd would take ETCD_CLIENT_PORT and the like for its own settings
      containers:
        - name: etcd
          image: registry.example/etcd-with-shell:3.4 # yours: see README.md
          command: [sh, /scripts/member.sh, start]
          readinessProbe:
            httpGet: {path: /health, port: 2379}
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - name: scripts
          configMap: {name: etcd}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
