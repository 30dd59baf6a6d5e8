apiVersion: example.com/v1
kind: Camera
metadata: {name: misspelt}
spec:
  uri: rtsp://door # want: spec.uri: unknown field
---
apiVersion: example.com/v1
kind: Camera
metadata: {name: fast}
spec:
  rate: 1000 # want: less than or equal to 60
---
apiVersion: example.com/v3 # want: it does in example.com/v1
kind: Camera
metadata: {name: future}
---
apiVersion: helm.cattle.io/v1 # want: does not serve HelmChart
kind: HelmChart
metadata: {name: of-k3s}
---
apiVersion: cdi.kubevirt.io/v1beta1 # want: does not serve DataVolume
kind: DataVolume
metadata: {name: no-cdi}
---
apiVersion: example.com/v1
kind: Camera
metadata: {name: per-site}
spec:
  rate: ${keelson.value.text} # want: declare the value with type = "integer"
