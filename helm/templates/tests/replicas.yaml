apiVersion: v1
kind: Pod
metadata:
  name: {{ include "changeover.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "changeover.podLabels" (dict "root" . "component" "test") | nindent 4 }}
  annotations:
    {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
    {{- merge $hook (.Values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "changeover.podSpec" . | nindent 2 }}
  containers:
    - name: test
      {{- include "changeover.container" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          {{- .Files.Get "files/check_replicas.py" | nindent 10 }}
      args: [{{ include "changeover.name" . }}, {{ .Values.replicas | quote }}]
