# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: bridges.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: Bridge
    plural: bridges
    shortNames:
    - wbr
    singular: bridge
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
    - jsonPath: .status.effectiveQualityOfService
      name: Quality
      type: string
    - jsonPath: .status.forwarded
      name: Forwarded
      type: integer
    - jsonPath: .status.lag
      name: Lag
      type: integer
    - jsonPath: .status.effectiveMode
      name: Mode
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
        description: >-
          Forwards messages, in order, from a source to a target on this broker, any AMQP
          1.0 broker or any JMS provider.
        properties:
          spec:
            description: What to forward, where to, and with what guarantee.
            properties:
              asyncEnabled:
                default: true
                description: >-
                  Whether the source pushes messages as they come. If not, the bridge pulls them
                  by `batch`.
                type: boolean
              batch:
                default: {}
                description: The batches of synchronous mode.
                properties:
                  interval:
                    default: 100ms
                    description: The longest that a batch waits to fill.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  size:
                    default: 100
                    description: The most messages in one batch.
                    format: int64
                    maximum: 10000
                    minimum: 1
                    type: integer
                type: object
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
              deletionPolicy:
                default: Retain
                description: >-
                  Whether deleting the resource keeps its durable subscription to a topic, or
                  destroys it with its messages.
                enum:
                - Retain
                - Delete
                type: string
              durabilityEnabled:
                default: true
                description: >-
                  Whether a topic source is read through a durable subscription. It is ignored
                  for a queue.
                type: boolean
              idleTimeMaximum:
                default: 60s
                description: >-
                  The quiet time after which it checks its connection, and the longest that a
                  synchronous pull blocks. With 0s there is no check and no limit.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
              preserveMessageProperties:
                default: true
                description: >-
                  Whether id, timestamp, delivery mode, priority, expiry, redelivery limit and
                  unit of order cross, and the user id where the target allows. If not, each message
                  is sent as a new one.
                type: boolean
              qosDegradationAllowed:
                default: false
                description: >-
                  Whether to run at the best quality available when the ends cannot give the one
                  asked for.
                type: boolean
              qualityOfService:
                default: ExactlyOnce
                description: >-
                  ExactlyOnce loses nothing and repeats nothing. DuplicateOkay loses nothing.
                  AtMostOnce repeats nothing.
                enum:
                - ExactlyOnce
                - DuplicateOkay
                - AtMostOnce
                type: string
              reconnect:
                default: {}
                description: The waits between attempts to reach an end.
                properties:
                  increase:
                    default: 5s
                    description: How much each further wait adds.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  maximum:
                    default: 60s
                    description: The longest wait.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  minimum:
                    default: 1s
                    description: The first wait.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                type: object
              relay:
                description: >-
                  The provider's jars, and the Java program that uses them, for a Bridge with a
                  `jms` end.
                properties:
                  api:
                    default: Jakarta
                    description: Whether the provider's jars are for `jakarta.jms` or for `javax.jms`.
                    enum:
                    - Jakarta
                    - Javax
                    type: string
                  jars:
                    description: Where the provider's client jars are.
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim that has the jars.
                        maxLength: 253
                        minLength: 1
                        type: string
                      image:
                        description: An image that has the jars, and the program `cp`.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      imagePullSecrets:
                        default: []
                        description: Secrets for pulling the jars' image and the relay's.
                        items:
                          properties:
                            name:
                              description: Its name, in this resource's namespace.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      path:
                        description: "The folder that has the jars: in `image`, on the volume of `claimName`, or else where the relay runs."
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - path
                    type: object
                    x-kubernetes-validations:
                    - message: give image or claimName, not both
                      rule: "!(has(self.image) && has(self.claimName))"
                  javaOptions:
                    default: []
                    description: More options for the relay's JVM, such as `-Xmx512m`.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  objectClasses:
                    default: []
                    description: >-
                      The classes that the body of an ObjectMessage may hold, such as
                      `com.acme.Order` or `com.acme.**`. They must be in the jars. With none, an ObjectMessage stops
                      the bridge.
                    items:
                      maxLength: 255
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  resources:
                    default: {}
                    description: Processor and memory for the relay's container.
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: What the container may use at most.
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: What the container is guaranteed, such as `cpu` and `memory`.
                        type: object
                    type: object
                required:
                - jars
                type: object
              selector:
                default: ""
                description: A JMS selector. A queue keeps what does not match, and a topic drops it.
                maxLength: 16384
                type: string
              source:
                description: "Where messages come from: this broker, unless it has `brokerRef`, `url` or `jms`."
                properties:
                  address:
                    description: The address, as that broker spells it. With `jms`, a JNDI name.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  allowCleartextPassword:
                    default: false
                    description: >-
                      Sends that password to an `amqp://` URL that offers no SCRAM. Anyone on the
                      network can then read it.
                    type: boolean
                  brokerRef:
                    description: >-
                      Another Broker. Without `credentialsSecretRef` the operator gives the bridge a
                      login there for this address only.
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
                  credentialsSecretRef:
                    description: A Secret with the `username` and `password` for another broker or provider.
                    properties:
                      name:
                        description: Its name, in this resource's namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  jms:
                    description: >-
                      Any JMS provider. The other end is then `jms` too, or on the broker that runs
                      the bridge.
                    properties:
                      clientId:
                        description: >-
                          For a source, the JMS client id, which also owns a durable subscription. By
                          default `weir-NAMESPACE-NAME`.
                        maxLength: 255
                        minLength: 1
                        type: string
                      connectionFactory:
                        description: The JNDI name of the provider's connection factory.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      initialContextFactory:
                        description: >-
                          The class of the provider's JNDI context, such as
                          `weblogic.jndi.WLInitialContextFactory`.
                        maxLength: 255
                        minLength: 1
                        type: string
                      properties:
                        additionalProperties:
                          type: string
                        default: {}
                        description: More properties for the JNDI context.
                        type: object
                      propertiesSecretRef:
                        description: A Secret whose every key is one more property for the JNDI context.
                        properties:
                          name:
                            description: Its name, in this resource's namespace.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      stateQueue:
                        description: >-
                          For a target, the JNDI name of a queue at the provider in which the bridge
                          keeps one message. ExactlyOnce needs it.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      url:
                        description: The JNDI provider URL, such as `t3://weblogic:7001`.
                        maxLength: 2048
                        type: string
                    required:
                    - connectionFactory
                    - initialContextFactory
                    type: object
                  kind:
                    description: >-
                      By default, the kind of the resource that declares the address. With `url` or
                      `jms`, Queue.
                    enum:
                    - Queue
                    - Topic
                    type: string
                  tls:
                    description: TLS settings for an `amqps://` URL, or for `brokerRef`, which always uses TLS.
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
                    description: "Any AMQP 1.0 broker: `amqp://host[:port][/virtual-host]` or `amqps://...`, without credentials."
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be amqp://host[:port][/virtual-host] or amqps://..., with credentials in
                        credentialsSecretRef
                      rule: self.matches('^amqps?://[^/@?#]+(/[^?#]*)?$')
                required:
                - address
                type: object
                x-kubernetes-validations:
                - message: give url or brokerRef, not both
                  rule: "!(has(self.url) && has(self.brokerRef))"
                - message: jms cannot be set together with url, brokerRef or tls
                  rule: "!has(self.jms) || !(has(self.url) || has(self.brokerRef) || has(self.tls))"
              sourceMessageIdsUnique:
                default: false
                description: >-
                  Your word that no two messages of a source which is not Weir share an id. It
                  makes ExactlyOnce available from it.
                type: boolean
              started:
                default: true
                description: False stops it.
                type: boolean
              target:
                description: "Where messages go: this broker, unless it has `brokerRef`, `url` or `jms`."
                properties:
                  address:
                    description: The address, as that broker spells it. With `jms`, a JNDI name.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  allowCleartextPassword:
                    default: false
                    description: >-
                      Sends that password to an `amqp://` URL that offers no SCRAM. Anyone on the
                      network can then read it.
                    type: boolean
                  brokerRef:
                    description: >-
                      Another Broker. Without `credentialsSecretRef` the operator gives the bridge a
                      login there for this address only.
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
                  credentialsSecretRef:
                    description: A Secret with the `username` and `password` for another broker or provider.
                    properties:
                      name:
                        description: Its name, in this resource's namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  jms:
                    description: >-
                      Any JMS provider. The other end is then `jms` too, or on the broker that runs
                      the bridge.
                    properties:
                      clientId:
                        description: >-
                          For a source, the JMS client id, which also owns a durable subscription. By
                          default `weir-NAMESPACE-NAME`.
                        maxLength: 255
                        minLength: 1
                        type: string
                      connectionFactory:
                        description: The JNDI name of the provider's connection factory.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      initialContextFactory:
                        description: >-
                          The class of the provider's JNDI context, such as
                          `weblogic.jndi.WLInitialContextFactory`.
                        maxLength: 255
                        minLength: 1
                        type: string
                      properties:
                        additionalProperties:
                          type: string
                        default: {}
                        description: More properties for the JNDI context.
                        type: object
                      propertiesSecretRef:
                        description: A Secret whose every key is one more property for the JNDI context.
                        properties:
                          name:
                            description: Its name, in this resource's namespace.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      stateQueue:
                        description: >-
                          For a target, the JNDI name of a queue at the provider in which the bridge
                          keeps one message. ExactlyOnce needs it.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      url:
                        description: The JNDI provider URL, such as `t3://weblogic:7001`.
                        maxLength: 2048
                        type: string
                    required:
                    - connectionFactory
                    - initialContextFactory
                    type: object
                  kind:
                    description: >-
                      By default, the kind of the resource that declares the address. With `url` or
                      `jms`, Queue.
                    enum:
                    - Queue
                    - Topic
                    type: string
                  tls:
                    description: TLS settings for an `amqps://` URL, or for `brokerRef`, which always uses TLS.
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
                    description: "Any AMQP 1.0 broker: `amqp://host[:port][/virtual-host]` or `amqps://...`, without credentials."
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be amqp://host[:port][/virtual-host] or amqps://..., with credentials in
                        credentialsSecretRef
                      rule: self.matches('^amqps?://[^/@?#]+(/[^?#]*)?$')
                required:
                - address
                type: object
                x-kubernetes-validations:
                - message: give url or brokerRef, not both
                  rule: "!(has(self.url) && has(self.brokerRef))"
                - message: jms cannot be set together with url, brokerRef or tls
                  rule: "!has(self.jms) || !(has(self.url) || has(self.brokerRef) || has(self.tls))"
              targetDuplicateDetection:
                description: >-
                  Your word that a target which is not Weir drops repeats. It makes ExactlyOnce
                  available toward that target.
                properties:
                  property:
                    description: >-
                      The application property by which the target knows a repeat, such as
                      `_AMQ_DUPL_ID` for Artemis. `JMSMessageID` is the message's id, as for Service Bus, and the
                      bridge then replaces that.
                    maxLength: 255
                    minLength: 1
                    type: string
                  window:
                    description: How many ids the target remembers for the address.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                required:
                - property
                - window
                type: object
            required:
            - brokerRef
            - source
            - target
            type: object
            x-kubernetes-validations:
            - message: a jms end needs relay, and relay needs a jms end
              rule: has(self.relay) == (has(self.source.jms) || has(self.target.jms))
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
              degraded:
                description: Whether that quality is below the one asked for.
                type: boolean
              effectiveMode:
                description: Asynchronous or Synchronous.
                type: string
              effectiveQualityOfService:
                description: The quality that it runs at, known once both ends have answered.
                type: string
              forwarded:
                description: Messages forwarded since the broker started.
                format: int64
                minimum: 0
                type: integer
              lag:
                description: >-
                  Messages that wait at a source on this broker. For any other source, those that
                  the bridge holds.
                format: int64
                minimum: 0
                type: integer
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
                description: Connecting, Running, Retrying, Stopped or Refused.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
