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
          description: Upgrades the OS image of the selected nodes, one node at a time, starting with the control plane.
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
                  description: The version of the release, which is build.version in the board's config.
                  type: string
                  minLength: 1
                  maxLength: 128
                image:
                  description: Where to get the release, if one file suits every node. Give either image or catalog.
                  type: object
                  required: [url]
                  properties:
                    url: &url
                      description: The http or https URL of the file.
                      type: string
                      maxLength: 4096
                      pattern: '^https?://[^/\s]+(/\S*)?$'
                    sha256: &sha256
                      description: The SHA-256 checksum of the whole file, in lower-case hex. Optional.
                      type: string
                      pattern: '^[0-9a-f]{64}$'
                    signature: &signature
                      description: A signature in base64, to use in place of the one in the file.
                      type: string
                      format: byte
                      maxLength: 8192
                catalog:
                  description: Releases by version, board and architecture, listed in images or in a JSON file at url. Each node uses the first that matches it.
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
                          board: {type: string, description: The board's build.name. Empty matches any.}
                          arch: {type: string, enum: [amd64, arm64], description: Empty matches any.}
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
                  description: Pauses the rollout. The current node goes back into service and keeps its download, unless it has begun to reboot, in which case it finishes.
                  type: boolean
                allowStop:
                  description: Allows the drain to stop workloads that cannot move to another node.
                  type: boolean
                allowMetered:
                  description: Allows a node to download the release over a metered backup link.
                  type: boolean
                retry:
                  description: Increase this to try a failed node again, or to include nodes that joined after the rollout ended.
                  type: integer
                  format: int32
                  minimum: 0
                window:
                  description: The maintenance window, in which a node may be drained and rebooted. Nodes download the release at any time.
                  type: object
                  required: [start, end]
                  properties:
                    start: {type: string, pattern: '^([01]\d|2[0-3]):[0-5]\d$', description: 'When the window opens, such as "22:00".'}
                    end: {type: string, pattern: '^([01]\d|2[0-3]):[0-5]\d$', description: 'When the window closes. A time that is not after start is on the next day.'}
                    days:
                      description: The days on which the window opens. Empty means every day.
                      type: array
                      items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                    timeZone: {type: string, maxLength: 64, description: 'The time zone of start and end, such as Europe/Berlin. The default is UTC.'}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                version: {type: string, description: The spec.version that this status is about.}
                goal: {type: string, description: 'A hash of the version, the selector and retry.'}
                phase: {type: string, description: 'Pending, Progressing, Paused, Held (blocked; see reason), Failed or Succeeded.'}
                reason: {type: string, description: 'What the rollout is waiting for, or why it failed.'}
                done: {type: string, description: 'How many of the selected nodes are upgraded, such as 2/3.'}
                summary: {type: string, description: The phases of the nodes on one line.}
                nodes:
                  description: The selected nodes, in the order in which they are upgraded.
                  type: array
                  items:
                    type: object
                    required: [name, phase]
                    properties:
                      name: {type: string}
                      phase: {type: string}
                      progress: {type: integer, description: 'How much of the phase is done, in percent.'}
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
