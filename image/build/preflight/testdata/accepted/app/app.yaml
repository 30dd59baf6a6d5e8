apiVersion: example.com/v1
kind: Camera
metadata: {name: door, namespace: cameras}
spec:
  url: ${keelson.value.url}
  rate: ${keelson.value.rate}
  sound: ${keelson.value.sound}
---
apiVersion: v1
kind: Pod
metadata: {name: app, namespace: made-by-an-operator, labels: {site: "${keelson.value.site}"}}
spec:
  serviceAccountName: made-by-an-operator
  priorityClassName: cameras
  hostAliases: [{ip: "${keelson.value.address}", hostnames: [upstream]}]
  containers:
    - name: app
      image: app:1
      securityContext: {privileged: true}
      resources: {limits: {memory: "${keelson.value.memory}"}}
      ports: [{containerPort: "${keelson.value.one}"}, {containerPort: "${keelson.value.two}"}]
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {type: NodePort, ports: [{port: 80, nodePort: "${keelson.value.port}"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: "${keelson.secret.registry}"}
---
apiVersion: v1
kind: Secret
metadata: {name: encoded}
type: kubernetes.io/dockerconfigjson
data: {.dockerconfigjson: JHtrZWVsc29uLnNlY3JldC5yZWdpc3RyeX0=}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database}
spec:
  selector: {matchLabels: {app: database}}
  template:
    metadata: {labels: {app: database}}
    spec: {containers: [{name: app, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: till}}
---
{apiVersion: snapshot.kubevirt.io/v1beta1, kind: VirtualMachineSnapshot, metadata: {name: till}}
---
{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: app}}
---
{apiVersion: frames.example.org/v1, kind: Frame, metadata: {name: first}}
