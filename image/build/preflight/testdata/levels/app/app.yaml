{apiVersion: v1, kind: Namespace, metadata: {name: own}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: own}, spec: {hostPID: true, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostPID: true, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: kube-system}, spec: {hostPID: true, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: a, namespace: kube-public}
spec:
  template:
    spec: # want: its pods would be refused: violates PodSecurity
      hostPID: true
      restartPolicy: Never
      containers: [{name: a, image: a}]
