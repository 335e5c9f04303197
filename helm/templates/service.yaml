apiVersion: v1
kind: Service
metadata:
  {{- include "changeover.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- /* Headless: the replicas' metrics differ, so each is asked by its own address. */}}
  clusterIP: None
  selector:
    {{- include "changeover.operatorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
