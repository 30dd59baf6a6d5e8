apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cameras.example.com, creationTimestamp: null}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Camera, plural: cameras}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: Cg==, service: {namespace: default, name: cameras}}
  versions:
    - name: v1
      served: true
      storage: false
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                url: {type: string, pattern: "^(rtsp://|x)"}
                rate: {type: integer, maximum: 60}
                sound: {type: boolean}
    - {name: v2, served: true, storage: true, schema: *schema}
status: {acceptedNames: {kind: "", plural: ""}, storedVersions: []}
