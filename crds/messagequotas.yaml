# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: messagequotas.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: MessageQuota
    plural: messagequotas
    shortNames:
    - wmq
    singular: messagequota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.messages
      name: Messages
      type: integer
    - jsonPath: .spec.messagesMaximum
      name: Messages Max
      type: integer
    - jsonPath: .status.bytes
      name: Bytes
      type: integer
    - jsonPath: .spec.bytesMaximum
      name: Bytes Max
      type: string
    - jsonPath: .status.destinations
      name: Destinations
      priority: 1
      type: integer
    - jsonPath: .spec.brokerRef.name
      name: Broker
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A limit on what the Queues and Topics that name it may store.
        properties:
          spec:
            description: A quota's limits. Lowering one deletes nothing.
            properties:
              brokerRef:
                description: The Broker that enforces it. Immutable.
                properties:
                  name:
                    description: The Broker's name.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      The Broker's namespace, by default this resource's. Another must list this one
                      in `allowedNamespaces`.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: brokerRef is immutable
                  rule: self == oldSelf
              bytesMaximum:
                default: -1
                description: The most bytes on each member. -1 is unlimited; 0 admits nothing.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi
                  rule: "type(self) == int ? self >= -1 : self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')"
              messagesMaximum:
                default: -1
                description: The most messages on each member. -1 is unlimited; 0 admits nothing.
                format: int64
                minimum: -1
                type: integer
              policy:
                default: FIFO
                description: >-
                  How sends wait for room. FIFO lets no later send pass a waiting one; Preemptive
                  lets one that fits.
                enum:
                - FIFO
                - Preemptive
                type: string
              shared:
                default: true
                description: Whether all its destinations share one pool. If not, each has the full amount.
                type: boolean
            required:
            - brokerRef
            type: object
          status:
            description: What the broker last reported.
            properties:
              bytes:
                description: Bytes in the pool. For an unshared quota, the most in any one destination.
                format: int64
                minimum: 0
                type: integer
              conditions:
                description: "`Ready` is true once the running broker has confirmed this generation. Otherwise it says what to fix."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause in words.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one CamelCase word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              destinations:
                description: Destinations that count toward it.
                format: int64
                minimum: 0
                type: integer
              messages:
                description: Messages in the pool. For an unshared quota, the most in any one destination.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              waitingSends:
                description: Sends that wait for room.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
