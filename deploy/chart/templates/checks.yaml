{{- range list "builderImage" "ignitionUrl" "ignitionTlsSecret" }}
{{- if and (get $.Values .) (not $.Values.standalone) }}
{{- fail (printf "%s has no effect without standalone: set standalone=true, or leave it out" .) }}
{{- end }}
{{- end }}
{{- if and .Values.standalone (.Capabilities.APIVersions.Has "machineconfiguration.openshift.io/v1/ControllerConfig") }}
{{- fail "this cluster has the Machine Config Operator, whose CRDs standalone would replace: leave standalone out" }}
{{- end }}
