apiVersion: v1
kind: Namespace
metadata:
  name: recorder
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: recorder
  namespace: recorder
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: recorder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recorder}
    spec:
      containers:
        # The lab's idle image stands for a vendor's own.
        - name: recorder
          image: keelson.dev/lab/probe:1
          args: [sleep]
