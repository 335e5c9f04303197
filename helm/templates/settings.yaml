{{- /* Nothing in the Deployment may depend on these values: changing one must restart no pod. */ -}}
{{- $flag := "replaceOnSecurityContextChange" }}
{{- $asReleased := "changeover.dev/replacement-as-released" }}
{{- /*
Somebody who turned the flag off by hand meant to stop pods from going down. A server-side apply conflicts with
that edit. A client-side one, as by Helm 3, would undo it without a word.
*/}}
{{- if and .Release.IsUpgrade .Values.replaceOnSecurityContextChange }}
{{- $name := include "changeover.name" . }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace $name }}
{{- $turnedOff := and (eq (dig "metadata" "annotations" $asReleased "" $live) "true") (eq (dig "data" $flag "" $live) "false") }}
{{- $serverSide := false }}
{{- range dig "metadata" "managedFields" list $live }}
{{- $serverSide = or $serverSide (and (eq .operation "Apply") (hasKey (dig "f:metadata" "f:annotations" dict .fieldsV1) (print "f:" $asReleased))) }}
{{- end }}
{{- if and $turnedOff (not $serverSide) }}
{{- fail (printf "conflict: %s was turned off by hand, and this upgrade would turn it on. To keep it off, add --set %s=false. To turn it on, first run: kubectl patch configmap %s -n %s -p '{\"data\": {\"%s\": \"true\"}}'" $flag $flag $name .Release.Namespace $flag) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "changeover.metadata" (dict "root" .) | nindent 2 }}
  annotations:
    {{ $asReleased }}: {{ .Values.replaceOnSecurityContextChange | quote }}
data:
  replaceOnSecurityContextChange: {{ .Values.replaceOnSecurityContextChange | quote }}
  replacementSelector: {{ .Values.replacementSelector | default "" | quote }}
  logLevel: {{ .Values.logLevel }}
