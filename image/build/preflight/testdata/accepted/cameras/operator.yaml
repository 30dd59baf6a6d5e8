apiVersion: v1
kind: Namespace
metadata: {name: cameras}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: cameras}
value: 1000
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: everything}
webhooks:
  - name: all.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: cameras, name: absent}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.frames.example.org}
spec: {group: frames.example.org, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: cameras, name: absent}}
