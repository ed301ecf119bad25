{{- range list "builderImage" "ignitionUrl" "ignitionTlsSecret" }}
{{- if and (get $.Values .) (not $.Values.standalone) }}
{{- fail (printf "%s has no effect without standalone: set standalone=true, or leave it out" .) }}
{{- end }}
{{- end }}
