apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: keelson-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:agent"}
rules:
  - {apiGroups: [keelson.dev], resources: [osupgrades], verbs: [list, watch]}
  - {apiGroups: [keelson.dev], resources: [osupgrades/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:agent"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:agent"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: keelson-agent}]
---
# The Events of an object that has no namespace go here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: default, name: "keelson:agent"}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: default, name: "keelson:agent"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:agent"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: keelson-agent}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: keelson-agent
  labels: {app.kubernetes.io/name: keelson-agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: keelson-agent}
  # An agent serves only its own node, so a node that is down must not block the update of the others.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: keelson-agent}
    spec:
      serviceAccountName: keelson-agent
      priorityClassName: system-node-critical
      nodeSelector: {keelson.dev/control-agent: "true"}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          imagePullPolicy: Never
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
            - {name: SSL_CERT_FILE, value: /run/keelson/upgrade/roots.pem}
          # A release whose agent cannot work must fail its trial: nobody could upgrade it again.
          startupProbe:
            exec: {command: [/keelson-agent, check]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          resources:
            requests: {cpu: 1m, memory: 16Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: host, mountPath: /run/keelson/upgrade, readOnly: true}
      volumes:
        - {name: host, hostPath: {path: /run/keelson/upgrade, type: Directory}}
