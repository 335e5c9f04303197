# Three ZooKeeper members that talk to each other over TLS. README.md says what to prepare first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: zk
data:
  start.sh: |
    set -eu
    mkdir -p /data/zookeeper
    # Server IDs start at 1.
    echo $((${POD_NAME##*-} + 1)) >/data/zookeeper/myid
    # ZooKeeper wants the key and the certificate in one file.
    (umask 077 && cat /tls/tls.key /tls/tls.crt >/tmp/identity.pem)
    cp /config/zoo.cfg /tmp/zoo.cfg
    for ordinal in 0 1 2; do
      echo "server.$((ordinal + 1))=zk-$ordinal.zk.$POD_NAMESPACE.svc.cluster.local:2888:3888" >>/tmp/zoo.cfg
    done
    # Debian's zookeeper.jar names its libraries, except a logger and the part of Netty that TLS needs.
    jars=/usr/share/java
    # A new pod has a new address, so Java must not remember the old one.
    exec java -Xmx128m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
      -Dsun.net.inetaddr.ttl=1 -Dsun.net.inetaddr.negative.ttl=0 \
      -Dzookeeper.fastleader.maxNotificationInterval=2000 \
      -cp "$jars/slf4j-api.jar:$jars/slf4j-simple.jar:$jars/netty-codec.jar:$jars/zookeeper.jar" \
      org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg
  zoo.cfg: |
    dataDir=/data/zookeeper
    clientPort=2181
    tickTime=2000
    initLimit=10
    syncLimit=5
    quorumListenOnAllIPs=true
    admin.enableServer=false
    4lw.commands.whitelist=srvr,mntr
    sslQuorum=true
    ssl.quorum.keyStore.location=/tmp/identity.pem
    ssl.quorum.trustStore.location=/tls/ca.crt
    ssl.quorum.trustStore.type=PEM
    # The CA signs members only. Checking names as well would need reverse DNS for pods that have just started.
    ssl.quorum.hostnameVerification=false
  # Passes when a leader has both followers in step. One member's readiness does not show that.
  healthy.sh: |
    for member in zk-0 zk-1 zk-2; do
      printf mntr | nc -w 3 "$member.zk" 2181 | grep -x 'zk_synced_followers[[:space:]]*2' && exit 0
    done
    echo "no leader has two followers in step"
    exit 1
  # A member that gives no answer is not known to be a follower, so that is neither 0 nor 1.
  is-leader.sh: |
    case $(printf srvr | nc -w 3 127.0.0.1 2181) in
    *"Mode: leader"*) exit 0 ;;
    *"Mode: follower"*) exit 1 ;;
    esac
    echo "this member is not serving"
    exit 2
---
apiVersion: v1
kind: Service
metadata:
  name: zk
spec:
  clusterIP: None
  # No member is ready before it has found another.
  publishNotReadyAddresses: true
  selector: {app: zk}
  ports:
    - {name: client, port: 2181}
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zk
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: zk}
---
apiVersion: changeover.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: zk
spec:
  replicas: 3
  serviceName: zk
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: zk}
  replacement:
    strategy: Reown
    hooks:
      healthy:
        command: [sh, /config/healthy.sh]
        timeoutSeconds: 20
      isLeader:
        command: [sh, /config/is-leader.sh]
  template:
    metadata:
      labels: {app: zk}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: zookeeper
          image: registry.example/zookeeper:3.8 # yours: see README.md
          command: [sh, /config/start.sh]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: client, containerPort: 2181}
          # As in many charts, the user is set here too. The container's value is the one that counts.
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            # Unlike ruok, srvr names a mode only while there is a quorum.
            exec:
              command: [sh, -c, "printf srvr | nc -w 4 127.0.0.1 2181 | grep -q '^Mode: '"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            # One template cannot name a Secret for each pod. So it lists all three, and each member mounts its own.
            - {name: tls, mountPath: /tls, subPathExpr: $(POD_NAME), readOnly: true}
      volumes:
        - name: config
          configMap: {name: zk}
        - name: tls
          projected:
            defaultMode: 288 # 0440: readable through fsGroup
            sources:
              - secret:
                  name: zk-0-tls
                  items:
                    - {key: tls.key, path: zk-0/tls.key}
                    - {key: tls.crt, path: zk-0/tls.crt}
                    - {key: ca.crt, path: zk-0/ca.crt}
              - secret:
                  name: zk-1-tls
                  items:
                    - {key: tls.key, path: zk-1/tls.key}
                    - {key: tls.crt, path: zk-1/tls.crt}
                    - {key: ca.crt, path: zk-1/ca.crt}
              - secret:
                  name: zk-2-tls
                  items:
                    - {key: tls.key, path: zk-2/tls.key}
                    - {key: tls.crt, path: zk-2/tls.crt}
                    - {key: ca.crt, path: zk-2/ca.crt}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # No provisioner: the claims bind to the volumes that volumes.yaml reserves for them.
        storageClassName: ""
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
