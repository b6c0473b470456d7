{{/* Each of these takes a list: the root context and a component's name. */}}

{{- define "kubereduce.name" -}}
{{- $release := (first .).Release.Name -}}
{{- $prefix := ternary $release (print $release "-kubereduce") (contains "kubereduce" $release) -}}
{{ $prefix | trunc 54 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "kubereduce.selector" -}}
app.kubernetes.io/name: kubereduce
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kubereduce.labels" -}}
{{ include "kubereduce.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "kubereduce.metadata" -}}
name: {{ include "kubereduce.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "kubereduce.labels" . | nindent 2 }}
{{- end }}

{{/* What Pod Security `restricted` asks for, and the placement in the given values. */}}
{{- define "kubereduce.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ toJson .nodeSelector }}
tolerations: {{ toJson .tolerations }}
{{- end }}

{{- define "kubereduce.containerSettings" -}}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
