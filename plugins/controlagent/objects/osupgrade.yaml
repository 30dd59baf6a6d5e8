apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: osupgrades.keelson.dev}
spec:
  group: keelson.dev
  scope: Cluster
  names: {kind: OSUpgrade, listKind: OSUpgradeList, plural: osupgrades, singular: osupgrade, shortNames: [osu]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: .spec.version}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Done, type: string, jsonPath: .status.done}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Nodes, type: string, jsonPath: .status.summary}
        - {name: Reason, type: string, jsonPath: .status.reason}
      schema:
        openAPIV3Schema:
          description: Takes nodes to another release of their OS image, control plane first and one at a time.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [version]
              x-kubernetes-validations:
                - {rule: has(self.image) != has(self.catalog), message: give either image or catalog}
              properties:
                version: &version
                  description: What the release calls itself, which is its build.version.
                  type: string
                  minLength: 1
                  maxLength: 128
                image:
                  description: The release, if one file serves every node.
                  type: object
                  required: [url]
                  properties:
                    url: &url
                      description: Where to download it, by http or https.
                      type: string
                      maxLength: 4096
                      pattern: '^https?://[^/\s]+(/\S*)?$'
                    sha256: &sha256
                      description: The checksum of the whole file.
                      type: string
                      pattern: '^[0-9a-f]{64}$'
                    signature: &signature
                      description: A signature in base64, to use in place of the one in the file.
                      type: string
                      format: byte
                      maxLength: 8192
                catalog:
                  description: Releases by version, board and architecture. A node takes the first that fits it.
                  type: object
                  x-kubernetes-validations:
                    - {rule: has(self.url) != has(self.images), message: give either url or images}
                  properties:
                    url: *url
                    images:
                      type: array
                      minItems: 1
                      maxItems: 256
                      items:
                        type: object
                        required: [version, url]
                        properties:
                          version: *version
                          board: {type: string, description: The board's build.name. Empty fits any.}
                          arch: {type: string, enum: [amd64, arm64], description: Empty fits any.}
                          url: *url
                          sha256: *sha256
                          signature: *signature
                nodeSelector:
                  description: Selects nodes by their labels. Empty selects all.
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and the other operators take none
                        properties:
                          key: {type: string, minLength: 1}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                paused:
                  description: Stops the rollout. A node that has begun to reboot finishes.
                  type: boolean
                allowStop:
                  description: Lets workloads that cannot move be stopped.
                  type: boolean
                retry:
                  description: Raise it to try a failed node again, or to take in nodes that joined after the end.
                  type: integer
                  format: int32
                  minimum: 0
                window:
                  description: When a node may be drained and rebooted. It may download at any time.
                  type: object
                  required: [start, end]
                  properties:
                    start: {type: string, pattern: '^([01]\d|2[0-3]):[0-5]\d$', description: 'Such as "22:00".'}
                    end: {type: string, pattern: '^([01]\d|2[0-3]):[0-5]\d$', description: 'On the next day, unless it is after start.'}
                    days:
                      description: The days on which it opens. Empty means all.
                      type: array
                      items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                    timeZone: {type: string, maxLength: 64, description: Such as Europe/Berlin. The default is UTC.}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                version: {type: string, description: The version that the nodes below speak of.}
                goal: {type: string, description: 'A hash of the version, the selector and retry.'}
                phase: {type: string, description: 'Pending, Progressing, Paused, Held, Failed or Succeeded.'}
                reason: {type: string}
                done: {type: string}
                summary: {type: string}
                nodes:
                  description: The selected nodes, in the order of their turns.
                  type: array
                  items:
                    type: object
                    required: [name, phase]
                    properties:
                      name: {type: string}
                      phase: {type: string}
                      progress: {type: integer, description: 'Of the phase, in percent.'}
                      reason: {type: string}
                      observedGeneration: {type: integer, format: int64}
                conditions:
                  description: Complete and Failed, for kubectl wait.
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
