{{- /*
A template, because Helm never upgrades what is in a chart's crds/ folder, and tries to create it even for a
user who may not. The file is a link to the repository's generated CRD; `helm package` copies its content.
*/}}
{{- if include "changeover.managesCRD" . }}
{{- $crd := .Files.Get "files/statefulclusters.yaml" | fromYaml }}
{{- if not $crd.spec }}
{{- fail "files/statefulclusters.yaml is not the CRD: it must be a symbolic link to crds/statefulclusters.yaml. Clone with `git clone -c core.symlinks=true`." }}
{{- end }}
{{- /* Deleting the CRD would delete every cluster, and with it every member's pod. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{ merge $crd (dict "metadata" (dict "annotations" $keep "labels" (include "changeover.labels" . | fromYaml))) | toYaml }}
{{- end }}
