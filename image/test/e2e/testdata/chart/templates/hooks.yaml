{{- /* Each Job runs only once the node has a label of its name. */}}
{{- range $name, $hook := dict "schema" "pre-install 2" "fixtures" "pre-install 10" "announce" "post-install 0" "cleanup" "pre-delete 0" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ splitList " " $hook | first }}
    helm.sh/hook-weight: {{ splitList " " $hook | last | quote }}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector: { {{ $name }}: go }
      containers:
        - {name: main, image: "keelson.dev/lab/probe:1", args: [once, localhost]}
{{- end }}
