# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: listeners.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: Listener
    plural: listeners
    shortNames:
    - wl
    singular: listener
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.activeSessions
      name: Sessions
      type: integer
    - jsonPath: .status.limitedBy
      name: Limited By
      type: string
    - jsonPath: .spec.source.address
      name: Source
      priority: 1
      type: string
    - jsonPath: .spec.brokerRef.name
      name: Broker
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Hands each message of a Queue or Topic to an HTTP endpoint, as a CloudEvent.
        properties:
          spec:
            description: What to deliver, where, and how many at once.
            properties:
              brokerRef:
                description: The Broker that runs it. Immutable.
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
              connectionFactoryRef:
                description: >-
                  The ConnectionFactory that it takes its connection and sessions from, by
                  default the Broker's.
                properties:
                  name:
                    description: Its name, in this resource's namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              deletionPolicy:
                default: Retain
                description: >-
                  Whether deleting the resource keeps its durable subscription to a topic, or
                  destroys it with its messages.
                enum:
                - Retain
                - Delete
                type: string
              endpoint:
                description: Where messages go. A 2xx reply acknowledges one.
                properties:
                  allowCleartextHeaders:
                    default: false
                    description: >-
                      Sends those headers to an `http://` URL too. Anyone on the network can then
                      read them.
                    type: boolean
                  headersSecretRef:
                    description: A Secret whose keys and values are added to each request as headers.
                    properties:
                      name:
                        description: Its name, in this resource's namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  timeout:
                    default: 30s
                    description: How long one delivery may take before it counts as failed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  tls:
                    description: TLS settings for an `https://` URL.
                    properties:
                      secretName:
                        description: >-
                          A Secret. Its `ca.crt`, if any, is trusted instead of the system's authorities.
                          Its `tls.crt` and `tls.key`, if any, are presented as the client certificate.
                        maxLength: 253
                        minLength: 1
                        type: string
                      serverName:
                        description: >-
                          The name to expect in the server's certificate, by default the host of the URL,
                          or with `brokerRef` that Broker's `status.host`.
                        maxLength: 253
                        minLength: 1
                        type: string
                    type: object
                  url:
                    description: An `http://` or `https://` URL, without credentials.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// URL without credentials
                      rule: self.matches('^https?://[^/@?#]+([/?].*)?$')
                required:
                - url
                type: object
              maxRetries:
                default: -1
                description: Failures of one message after which the listener stops itself. -1 is never.
                format: int64
                maximum: 2147483647
                minimum: -1
                type: integer
              maxSessions:
                default: 1
                description: The most deliveries at once. With 1, messages are delivered strictly in order.
                format: int64
                maximum: 10000
                minimum: 1
                type: integer
              selector:
                default: ""
                description: A JMS selector. Only matching messages are delivered.
                maxLength: 16384
                type: string
              source:
                description: Where messages come from.
                properties:
                  address:
                    description: >-
                      The address of a Queue or Topic on this broker. A topic is read through a
                      durable subscription.
                    maxLength: 255
                    minLength: 1
                    type: string
                required:
                - address
                type: object
              started:
                default: true
                description: False stops it once its deliveries have ended.
                type: boolean
            required:
            - brokerRef
            - endpoint
            - source
            type: object
          status:
            description: What the broker last reported.
            properties:
              activeSessions:
                description: Deliveries in progress.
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
              delivered:
                description: Messages delivered since the broker started.
                format: int64
                minimum: 0
                type: integer
              failed:
                description: Deliveries that failed since the broker started.
                format: int64
                minimum: 0
                type: integer
              limitedBy:
                description: "The limit that binds: maxSessions, sessions, threads or connections."
                type: string
              message:
                description: The same in words.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              reason:
                description: Why it is in that state, as one CamelCase word.
                type: string
              state:
                description: Waiting, Running, BackingOff, Draining, Stopped or Halted.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
