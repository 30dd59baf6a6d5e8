apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: usbreader
  namespace: kube-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: usbreader}
  template:
    metadata:
      labels: {app.kubernetes.io/name: usbreader}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: reader
          # Put your own here. libusb finds the device under /dev/bus/usb.
          image: keelson.dev/lab/probe:1
          args: [sleep]
          # With no device plugin, only a privileged container may open a host's device.
          # It is not root, so file modes decide which: udev gives the reader to group 900.
          securityContext: {privileged: true, runAsNonRoot: true, runAsUser: 65532, runAsGroup: 900}
          volumeMounts:
            - {name: usb, mountPath: /dev/bus/usb}
      volumes:
        # The whole folder, since a device gets a new number each time it is plugged in.
        - name: usb
          hostPath: {path: /dev/bus/usb, type: DirectoryOrCreate}
