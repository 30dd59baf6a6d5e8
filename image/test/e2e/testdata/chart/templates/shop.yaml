apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ .Values.password | default (randAlphaNum 16) | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sign}
data:
  text: {{ quote .Values.sign }}
---
apiVersion: example.com/v1
kind: Order
metadata: {name: first}
