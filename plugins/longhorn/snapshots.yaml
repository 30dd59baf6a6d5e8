# The Kubernetes snapshot API, and the controller that serves it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshots.snapshot.storage.k8s.io
  # The API server demands this of every group under k8s.io.
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/814"}
spec:
  group: snapshot.storage.k8s.io
  scope: Namespaced
  names: {kind: VolumeSnapshot, plural: volumesnapshots, shortNames: [vs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.readyToUse}
        - {name: Claim, type: string, jsonPath: .spec.source.persistentVolumeClaimName}
        - {name: Size, type: string, jsonPath: .status.restoreSize}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source]
              properties:
                volumeSnapshotClassName: {type: string, minLength: 1}
                source:
                  type: object
                  minProperties: 1
                  maxProperties: 1
                  x-kubernetes-validations: [{rule: self == oldSelf, message: a snapshot's source cannot change}]
                  properties:
                    persistentVolumeClaimName: {type: string}
                    volumeSnapshotContentName: {type: string}
            status:
              type: object
              properties:
                boundVolumeSnapshotContentName: {type: string}
                volumeGroupSnapshotName: {type: string}
                creationTime: {type: string, format: date-time}
                readyToUse: {type: boolean}
                restoreSize: {x-kubernetes-int-or-string: true}
                error: {type: object, properties: {message: {type: string}, time: {type: string, format: date-time}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotcontents.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/955"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotContent, plural: volumesnapshotcontents, shortNames: [vsc, vscs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.readyToUse}
        - {name: Namespace, type: string, jsonPath: .spec.volumeSnapshotRef.namespace}
        - {name: Snapshot, type: string, jsonPath: .spec.volumeSnapshotRef.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [deletionPolicy, driver, source, volumeSnapshotRef]
              properties:
                deletionPolicy: {type: string, enum: [Delete, Retain]}
                driver: {type: string}
                volumeSnapshotClassName: {type: string}
                sourceVolumeMode:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the volume mode cannot change}]
                source:
                  type: object
                  minProperties: 1
                  maxProperties: 1
                  x-kubernetes-validations: [{rule: self == oldSelf, message: a snapshot's source cannot change}]
                  properties:
                    volumeHandle: {type: string}
                    snapshotHandle: {type: string}
                volumeSnapshotRef:
                  type: object
                  required: [name, namespace]
                  x-kubernetes-map-type: atomic
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    uid: {type: string}
                    resourceVersion: {type: string}
                    fieldPath: {type: string}
            status:
              type: object
              properties:
                snapshotHandle: {type: string}
                volumeGroupSnapshotHandle: {type: string}
                creationTime: {type: integer, format: int64}
                readyToUse: {type: boolean}
                restoreSize: {type: integer, format: int64, minimum: 0}
                error: {type: object, properties: {message: {type: string}, time: {type: string, format: date-time}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotclasses.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/814"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotClass, plural: volumesnapshotclasses, shortNames: [vsclass, vsclasses]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Driver, type: string, jsonPath: .driver}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [deletionPolicy, driver]
          properties:
            deletionPolicy: {type: string, enum: [Delete, Retain]}
            driver: {type: string}
            parameters: {type: object, additionalProperties: {type: string}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: longhorn-system, name: longhorn-snapshot-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: longhorn-snapshot-controller}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update, patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, update, patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [get, list, watch]}
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshots/status, volumesnapshotcontents, volumesnapshotcontents/status]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: longhorn-snapshot-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: longhorn-snapshot-controller}
subjects: [{kind: ServiceAccount, namespace: longhorn-system, name: longhorn-snapshot-controller}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: longhorn-system, name: longhorn-snapshot-controller}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: longhorn-system, name: longhorn-snapshot-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: longhorn-snapshot-controller}
subjects: [{kind: ServiceAccount, namespace: longhorn-system, name: longhorn-snapshot-controller}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: longhorn-system, name: longhorn-snapshot-controller}
spec:
  replicas: 1
  selector: {matchLabels: {app: longhorn-snapshot-controller}}
  template:
    metadata: {labels: {app: longhorn-snapshot-controller}}
    spec:
      serviceAccountName: longhorn-snapshot-controller
      priorityClassName: longhorn-critical
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: snapshot-controller
          image: registry.k8s.io/sig-storage/snapshot-controller:v8.6.0
          # With group snapshots on, it exits for want of their CRDs. Longhorn has none.
          args: [--leader-election, --leader-election-namespace=longhorn-system, --feature-gates=CSIVolumeGroupSnapshot=false]
          resources: {requests: {cpu: 5m, memory: 24Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: keelson-longhorn
  annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
driver: driver.longhorn.io
deletionPolicy: Delete
# Without a type Longhorn makes a backup, which needs a server.
parameters: {type: snap}
