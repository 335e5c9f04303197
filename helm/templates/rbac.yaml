{{- $name := include "changeover.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "changeover.metadata" (dict "root" .) | nindent 2 }}
{{- $watched := dict "name" $name "namespaces" (include "changeover.watched" .) "rules" (include "changeover.operatorRules" .) }}
{{- $own := dict "name" (printf "%s-own" $name) "namespaces" .Release.Namespace "rules" (include "changeover.ownRules" .) }}
{{- range list $watched $own }}
{{- include "changeover.grant" (set (set . "account" $name) "root" $) }}
{{- end }}
