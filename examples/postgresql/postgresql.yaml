# One PostgreSQL server. Its pod passes Pod Security "restricted".
apiVersion: v1
kind: ConfigMap
metadata:
  name: pg
data:
  start.sh: |
    set -eu
    # PostgreSQL refuses to run as root. Started as root, become the image's own user, as most images do.
    if [ "$(id -u)" = 0 ]; then
      install -d -o postgres -g postgres "$PGDATA"
      exec setpriv --reuid postgres --regid postgres --clear-groups sh "$0"
    fi
    mkdir -p "$PGDATA"
    # The kubelet's fsGroup walk turns 0700 into 2770, which PostgreSQL refuses. See README.md.
    chmod 00700 "$PGDATA"
    if [ ! -e "$PGDATA/PG_VERSION" ]; then
      initdb --username postgres --auth-local trust --auth-host scram-sha-256 --locale C --encoding UTF8
      echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    fi
    exec postgres -k "$PGHOST" -c listen_addresses='*' -c shared_buffers=32MB
---
apiVersion: v1
kind: Service
metadata:
  name: pg
spec:
  clusterIP: None
  selector: {app: pg}
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: changeover.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: pg
spec:
  replicas: 1
  serviceName: pg
  selector:
    matchLabels: {app: pg}
  replacement:
    strategy: Reown
  template:
    metadata:
      labels: {app: pg}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # initdb needs a name for its user, and the image knows nothing of the ID above.
        - name: passwd
          image: registry.example/postgresql:15 # yours: see README.md
          command:
            - sh
            - -c
            - (cat /etc/passwd && echo "database:x:$(id -u):$(id -g)::/tmp:/bin/sh") >/generated/passwd
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: generated, mountPath: /generated}
      containers:
        - name: postgresql
          image: registry.example/postgresql:15 # yours: see README.md
          command: [sh, /config/start.sh]
          env:
            # A subdirectory: the owner and mode of a volume's root are the storage's and the kubelet's.
            - {name: PGDATA, value: /data/pgdata}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: postgres}
          ports:
            - {name: postgresql, containerPort: 5432}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            exec:
              command: [pg_isready, --quiet]
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # On SIGTERM alone, PostgreSQL would wait for every client to leave.
            preStop:
              exec:
                command: [sh, -c, kill -INT 1]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: generated, mountPath: /etc/passwd, subPath: passwd}
      volumes:
        - name: config
          configMap: {name: pg}
        - name: generated
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
