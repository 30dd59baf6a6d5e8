# CERTIFICATE and PRIVATE_KEY are filled in by the scenario.
apiVersion: v1
kind: Secret
metadata: {name: backend}
type: kubernetes.io/tls
data: {tls.crt: CERTIFICATE, tls.key: PRIVATE_KEY}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: backend}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/backend}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: backend}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: backend, labels: {app: backend}}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: backend
      image: keelson.dev/lab/backend:1
      args: [serve]
      volumeMounts: [{name: data, mountPath: /data}, {name: tls, mountPath: /tls}]
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: backend}}
    - {name: tls, secret: {secretName: backend}}
---
apiVersion: v1
kind: Service
metadata: {name: backend}
spec:
  type: NodePort
  selector: {app: backend}
  ports: [{name: http, port: 8080, nodePort: 30080}, {name: https, port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: backend}
webhooks:
  - name: refuse.lab.keelson.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}]
    clientConfig:
      caBundle: CERTIFICATE
      service: {namespace: default, name: backend, path: /refuse}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.lab.keelson.dev}
spec:
  group: lab.keelson.dev
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  caBundle: CERTIFICATE
  service: {namespace: default, name: backend}
