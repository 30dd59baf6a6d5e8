{{- if .Site -}}
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration:
  ignorePreflightErrors: [SystemVerification]
  imagePullPolicy: Never
discovery:
  bootstrapToken:
    apiServerEndpoint: "{{index .Site 0}}:6443"
    token: "{{.Token}}"
    unsafeSkipCAVerification: true
controlPlane:
  certificateKey: "{{.CertificateKey}}"
{{end -}}
