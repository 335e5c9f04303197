# What reown.yaml and migrate.yaml share: the Services, the disruption budget and the script.
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # Members must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports:
    - {name: peer, port: 2380}
    - {name: client, port: 2379}
---
apiVersion: v1
kind: Service
metadata:
  name: etcd-client
spec:
  selector: {app: etcd}
  ports:
    - {name: client, port: 2379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: etcd}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: etcd
data:
  member.sh: |
    # member.sh start | is-leader | handover | join POD | leave POD
    # A hook may run more than once, so each looks before it acts.
    set -eu
    self=$(hostname)
    founders="etcd-0 etcd-1 etcd-2"

    peer_url() { echo "http://$1.etcd:2380"; }

    # Prints "ID POD" for each member. One that has not started has no name yet, only a URL.
    members() {
      listed=$(etcdctl "$@" member list) || return
      echo "$listed" | sed 's|,.*http://\([^.]*\)\.etcd:2380.*| \1|'
    }

    id_of() {
      known=$(members) || return
      echo "$known" | awk -v pod="$1" '$2 == pod { print $1 }'
    }

    # etcd reads the state and the list of pods only when its volume is empty.
    serve() {
      state=$1 peers=
      for pod in $2; do peers=$peers${peers:+,}$pod=$(peer_url "$pod"); done
      exec etcd --name "$self" --data-dir /data/etcd --pre-vote \
        --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls "$(peer_url "$self")" \
        --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls "http://$self.etcd:2379" \
        --initial-cluster-state "$state" --initial-cluster "$peers"
    }

    case $1 in
    start)
      [ ! -d /data/etcd/member/wal ] || serve existing "$self"
      # Migrate makes the ordinals grow, so the running cluster is asked who its members are.
      while :; do
        if running=$(members --endpoints etcd-client:2379 --command-timeout 1s); then
          pods=$(echo "$running" | cut -d ' ' -f 2)
          if echo "$pods" | grep -qx "$self"; then serve existing "$pods"; fi
        else
          case " $founders " in *" $self "*) serve new "$founders" ;; esac
        fi
        echo "Waiting for a running cluster that has $self as a member"
        sleep 1
      done
      ;;
    is-leader)
      # Status 1 means "not the leader", so a failure to ask needs another.
      status=$(etcdctl endpoint status) || exit 2
      [ "$(echo "$status" | awk -F ', ' '{ print $5 }')" = true ]
      ;;
    handover)
      sh "$0" is-leader || exit $(($? - 1))
      etcdctl move-leader "$(members | awk -v pod="$self" '$2 != pod { id = $1 } END { print id }')"
      ;;
    join)
      id=$(id_of "$2")
      [ -n "$id" ] || etcdctl member add "$2" --peer-urls "$(peer_url "$2")"
      ;;
    leave)
      id=$(id_of "$2")
      [ -z "$id" ] || etcdctl member remove "$id"
      ;;
    *)
      echo "member.sh has no command $1" >&2
      exit 2
      ;;
    esac
