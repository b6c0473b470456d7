{{- if not (or .Values.operator.clusterWide .Values.jobNamespaces) }}
{{- fail "With operator.clusterWide=false, list at least one namespace in jobNamespaces." }}
{{- end }}
{{- $operator := list . "operator" }}
{{- $account := include "kubereduce.name" $operator }}
{{- $kind := ternary "ClusterRole" "Role" .Values.operator.clusterWide }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kubereduce.metadata" $operator | nindent 2 }}
{{- range ternary (list "") .Values.jobNamespaces .Values.operator.clusterWide }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $account }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "kubereduce.labels" $operator | nindent 4 }}
rules:
  - apiGroups: [kubereduce.io]
    resources: [mapreducejobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [kubereduce.io]
    resources: [mapreducejobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $account }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "kubereduce.labels" $operator | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
