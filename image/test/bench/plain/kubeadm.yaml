# kubeadm's defaults, but for what a read-only root and a shared kernel demand.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  ignorePreflightErrors: [SystemVerification]
  imagePullPolicy: Never
{{- if .Site}}
bootstrapTokens: [{token: "{{.Token}}"}]
certificateKey: "{{.CertificateKey}}"
{{- end}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v{{.Kubernetes}}
{{- if .Site}}
controlPlaneEndpoint: "{{index .Site 0}}:6443"
{{- end}}
networking: {podSubnet: 10.244.0.0/16}
controllerManager:
  extraArgs:
    - name: flex-volume-plugin-dir
      value: /var/lib/kubelet/volumeplugins
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
volumePluginDir: /var/lib/kubelet/volumeplugins
cgroupDriver: cgroupfs
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
mode: nftables
oomScoreAdj: 0
