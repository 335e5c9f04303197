{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $ours := dict "matchLabels" (include "changeover.releaseLabels" . | fromYaml) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "changeover.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector: {{ $ours }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {{ $ours }}
    - ports:
        - port: metrics
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* These two are for `helm test`, which finds the replicas by name. */}}
    - to:
        - podSelector: {{ $ours }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
{{- end }}
