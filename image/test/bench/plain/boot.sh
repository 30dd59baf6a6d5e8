#!/bin/sh
# The plain serial way to a cluster. The init system runs it at boot.
set -eu
exec >>/var/log/plain.log 2>&1
here=/usr/share/plain

start() {
	if command -v systemctl; then
		systemctl start "$@"
	else
		for service; do rc-service "$service" start; done
	fi
}

echo 1 >/proc/sys/net/ipv4/ip_forward
install -D "$here/containerd.toml" /run/keelson/containerd/config.toml
if [ -e /var/lib/kubelet/config.yaml ]; then
	start containerd kubelet
	exit
fi

start containerd
until [ -S /run/containerd/containerd.sock ]; do sleep 0.02; done
tar -C /usr/share/keelson/images/board -c . | ctr --namespace k8s.io images import - >/dev/null
{{- if not .Site}}
kubeadm init --config "$here/kubeadm.yaml" --skip-token-print
{{- else if eq .Index 0}}
kubeadm init --config "$here/kubeadm.yaml" --skip-token-print --upload-certs
{{- else}}
until [ -e {{.Turn}} ]; do sleep 0.02; done
kubeadm join --config "$here/join.yaml"
{{- end}}
cp "$here/bridge.conflist" /etc/cni/net.d/10-bridge.conflist
{{- range $index, $address := .Site}}{{if ne $index $.Index}}
ip route add 10.244.{{$index}}.0/24 via {{$address}}
{{- end}}{{end}}
touch {{.Done}}
