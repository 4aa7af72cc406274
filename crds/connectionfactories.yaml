# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: connectionfactories.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: ConnectionFactory
    plural: connectionfactories
    shortNames:
    - wcf
    singular: connectionfactory
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.connections
      name: Connections
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.sessions
      name: Sessions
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
        description: Limits on the connections of the Users and Listeners that name it.
        properties:
          spec:
            description: Pool sizes, waits and pacing.
            properties:
              aliases:
                description: >-
                  More names by which JNDI finds it, such as `jms/ConnectionFactory`. No two
                  factories of a namespace may share one.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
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
              connectionTimeout:
                default: 180s
                description: How long a connection waits for a place before it is refused.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
              defaults:
                description: >-
                  Values for each message whose sender has set none. A destination's `overrides`
                  win over both.
                properties:
                  priority:
                    description: The priority of a message that has the standard one, 4.
                    format: int64
                    maximum: 9
                    minimum: 0
                    type: integer
                  timeToDeliver:
                    description: How long a message that has no delivery delay waits before it can be delivered.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  timeToLive:
                    description: How long a message lives that has no expiry.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                type: object
              flowControl:
                default: {}
                description: How each producer is slowed while a threshold is armed.
                properties:
                  enabled:
                    default: true
                    description: Whether producers are slowed at all.
                    type: boolean
                  interval:
                    default: 60s
                    description: The time from the first step to the last.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  maximum:
                    default: 500
                    description: Messages a second at the first step.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  minimum:
                    default: 50
                    description: Messages a second at the last step.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  steps:
                    default: 10
                    description: The number of equal steps.
                    format: int64
                    maximum: 10000
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: minimum must not be above maximum
                  rule: "!has(self.minimum) || !has(self.maximum) || self.minimum <= self.maximum"
              idleTimeout:
                description: >-
                  A client that sends nothing for this long, not even the heartbeats that it is
                  asked for, is dropped. The default is 60s, and the least 1s. A shorter one binds
                  only new connections.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
              maxConnections:
                default: -1
                description: >-
                  The most connections at once on each member. One more waits for
                  `connectionTimeout`. -1 is unlimited.
                format: int64
                maximum: 2147483647
                minimum: -1
                type: integer
              maxSessions:
                default: -1
                description: The most sessions on each connection. One more is refused. -1 is unlimited.
                format: int64
                maximum: 2147483647
                minimum: -1
                type: integer
              prefetch:
                description: >-
                  How many messages each new consumer of Weir's Java client asks for ahead,
                  unless its URI sets that. The default is 1000.
                format: int64
                maximum: 65536
                minimum: 0
                type: integer
              sendTimeout:
                default: 10ms
                description: How long a send waits for room in a quota before it is refused.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
              transactionTimeout:
                description: >-
                  A transaction or an unprepared XA branch that is open for longer is rolled
                  back. The default is the Broker's.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
            required:
            - brokerRef
            type: object
          status:
            description: What the broker last reported.
            properties:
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
              connections:
                description: Connections in use.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              sessions:
                description: Sessions in use, on all connections.
                format: int64
                minimum: 0
                type: integer
              waiting:
                description: Connections that wait for a place.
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
