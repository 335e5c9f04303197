# One volume for each member, reserved by its claim's name. Put in your own namespace, paths and nodes.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: zk-0
spec:
  claimRef: {namespace: default, name: data-zk-0}
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  local: {path: /mnt/disks/zk-0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [node-0]}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: zk-1
spec:
  claimRef: {namespace: default, name: data-zk-1}
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  local: {path: /mnt/disks/zk-1}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [node-1]}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: zk-2
spec:
  claimRef: {namespace: default, name: data-zk-2}
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  local: {path: /mnt/disks/zk-2}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [node-2]}
