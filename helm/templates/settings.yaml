{{- /* Nothing in the Deployment may depend on these values: changing one must restart no pod. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "changeover.metadata" (dict "root" .) | nindent 2 }}
data:
  replaceOnSecurityContextChange: {{ .Values.replaceOnSecurityContextChange | quote }}
  replacementSelector: {{ .Values.replacementSelector | default "" | quote }}
  logLevel: {{ .Values.logLevel }}
