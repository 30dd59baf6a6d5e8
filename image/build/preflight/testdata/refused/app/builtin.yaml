apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  port: 8080 # want: ConfigMap settings: data.port: expected string
  app.debug: on # want: data.app.debug: expected string
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: misspelt}
spec:
  replica: 2 # want: spec.replica: unknown field
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: quoted}
spec:
  replicas: "2" # want: spec.replicas: expected numeric
  template:
    spec:
      containers:
        - name: first
          image: ${IMAGE} # want: is not the name of an image
        - name: second
          ports:
            - containerPort: 80
              name: 80 # want: containers[1].ports[0].name: expected string
---
apiVersion: apps/v1
kind: deployment # want: did you mean Deployment?
metadata: {name: lower-case}
---
apiVersion: policy/v1beta1 # want: it does in policy/v1
kind: PodDisruptionBudget
metadata: {name: removed}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: My_App # want: metadata.name: Invalid value
---
apiVersion: v1
kind: Pod
metadata:
  name: lost
  namespace: nowhere # want: no add-on has the Namespace nowhere
spec:
  containers:
    - name: app
      image: app:1
      resources:
        limits:
          cpu: 100m
          memory: 100MB # want: limits.memory: quantities must match
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata: {name: plain}
    data:
      password: hunter2! # want: illegal base64
  - apiVersion: v1
    kind: Secret
    metadata: {name: number}
    data:
      pin: 314159 # want: data.pin: expected string
---
apiVersion: v1
kind: Service
metadata: {name: first}
spec: {type: NodePort, ports: [{port: 80, nodePort: 20080}]}
---
apiVersion: v1
kind: Service
metadata: {name: second}
spec: {type: NodePort, ports: [{port: 80, nodePort: 20080}]} # want: already allocated
---
apiVersion: v1
kind: Service
metadata: {name: third}
spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]} # want: 20000-22767
---
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: privileged, namespace: strict}
spec:
  template:
    spec: # want: its pods would be refused: violates PodSecurity
      hostPID: true
      restartPolicy: Never
      containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Service
metadata: {name: per-site}
spec:
  type: Nodeport # want: spec.type: Unsupported value
  ports:
    - port: ${keelson.value.port}
