{{- /* With no namespace given, the same one as `osstream install`. */ -}}
{{- define "osstream.namespace" -}}
{{- .Values.namespace | default (eq .Release.Namespace "default" | ternary "osstream-system" .Release.Namespace) -}}
{{- end -}}

{{- define "osstream.image" -}}
{{- .Values.image | default (print "localhost/osstream:" .Chart.AppVersion) -}}
{{- end -}}
