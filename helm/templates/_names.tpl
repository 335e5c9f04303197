{{/* Names and labels, and which namespaces are watched. */}}

{{/* Short enough for every suffix to fit in 63 characters. */}}
{{- define "changeover.name" -}}
{{- $name := ternary .Release.Name (printf "%s-changeover" .Release.Name) (contains "changeover" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "changeover.releaseLabels" -}}
app.kubernetes.io/name: changeover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "changeover.operatorLabels" -}}
{{ include "changeover.releaseLabels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "changeover.labels" -}}
{{ include "changeover.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* For an object in the release's namespace. Takes root and, optionally, suffix and labels. */}}
{{- define "changeover.metadata" -}}
name: {{ include "changeover.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge (include "changeover.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* Separated by commas. Empty means all of them. */}}
{{- define "changeover.watched" -}}
{{- .Values.watchNamespaces | join "," | default (ternary .Release.Namespace "" .Values.rbac.namespaced) -}}
{{- end }}

{{/*
Not empty if this release manages the CRD. One that something else installed is left alone: Helm would
refuse to take it over.
*/}}
{{- define "changeover.managesCRD" -}}
{{- if and .Values.crd.install (not .Values.rbac.namespaced) -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "statefulclusters.changeover.dev" -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live -}}
{{- if or (not $live) (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}true{{ end -}}
{{- end -}}
{{- end }}
