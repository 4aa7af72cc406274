# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: topics.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: Topic
    plural: topics
    shortNames:
    - wt
    singular: topic
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.depth
      name: Depth
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.consumers
      name: Consumers
      type: integer
    - jsonPath: .spec.brokerRef.name
      name: Broker
      type: string
    - jsonPath: .status.address
      name: Address
      priority: 1
      type: string
    - jsonPath: .status.bytes
      name: Bytes
      priority: 1
      type: integer
    - jsonPath: .status.armed
      name: Armed
      priority: 1
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A destination that gives each message to every subscription.
        properties:
          spec:
            description: A topic's settings. An omitted field takes the template's value.
            properties:
              address:
                description: The name that clients use, by default the resource's. Immutable.
                maxLength: 255
                minLength: 1
                type: string
              addressPattern:
                description: >-
                  In place of `address`, a pattern such as `reply.*`, in which `*` is one part
                  between dots and a last `>` or `#` is all the rest. The topic serves every address
                  that matches, and its limits bind them together. A declared address wins over a
                  pattern, and the most specific pattern over others. Immutable.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "must have a wildcard that stands alone between dots: * for one part, or a last > or # for all the rest"
                  rule: self.matches('^(([^.*>#]+|[*])[.])*([^.*>#]+|[*>#])$') && self.matches('[*>#]')
              aliases:
                description: >-
                  More names by which clients and JNDI find it, such as `jms/Orders`. One Queue
                  and one Topic may share a name this way, and clients then tell them apart by kind.
                  Permissions apply to the address.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              brokerRef:
                description: The Broker that holds it. Immutable.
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
              bytes:
                description: Limits on the bytes stored.
                properties:
                  maximum:
                    description: >-
                      A send that would pass this is refused. The default, -1, is unlimited whatever
                      the template says; 0 admits nothing.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi
                      rule: "type(self) == int ? self >= -1 : self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')"
                  pagingEnabled:
                    description: Whether bodies leave memory while this threshold is armed. Off by default.
                    type: boolean
                  thresholdHigh:
                    description: >-
                      Rising above this arms flow control and paging. -1 takes the template's value,
                      and is off without one.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi
                      rule: "type(self) == int ? self >= -1 : self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')"
                  thresholdLow:
                    description: >-
                      Falling below this disarms them. -1 takes the template's value, and is off
                      without one.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi
                      rule: "type(self) == int ? self >= -1 : self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')"
                type: object
                x-kubernetes-validations:
                - message: thresholdLow must be below thresholdHigh
                  rule: "!has(self.thresholdLow) || !has(self.thresholdHigh) || (type(self.thresholdHigh) == int ? quantity('0').add(self.thresholdHigh) : quantity(self.thresholdHigh)).isLessThan(quantity('0')) || (type(self.thresholdLow) == int ? quantity('0').add(self.thresholdLow) : quantity(self.thresholdLow)).compareTo((type(self.thresholdHigh) == int ? quantity('0').add(self.thresholdHigh) : quantity(self.thresholdHigh))) < 0"
                - message: thresholdHigh must not be above maximum
                  rule: "!has(self.thresholdHigh) || !has(self.maximum) || (type(self.maximum) == int ? quantity('0').add(self.maximum) : quantity(self.maximum)).isLessThan(quantity('0')) || (type(self.thresholdHigh) == int ? quantity('0').add(self.thresholdHigh) : quantity(self.thresholdHigh)).compareTo((type(self.maximum) == int ? quantity('0').add(self.maximum) : quantity(self.maximum))) <= 0"
                - message: thresholdLow must be below maximum
                  rule: "!has(self.thresholdLow) || !has(self.maximum) || (type(self.maximum) == int ? quantity('0').add(self.maximum) : quantity(self.maximum)).isLessThan(quantity('0')) || (type(self.thresholdLow) == int ? quantity('0').add(self.thresholdLow) : quantity(self.thresholdLow)).compareTo((type(self.maximum) == int ? quantity('0').add(self.maximum) : quantity(self.maximum))) < 0"
              deduplicationWindow:
                description: >-
                  For this long after a message is stored, another with the same
                  `weir_deduplication_id` property is accepted and not stored. The default, 0s, is off.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
              deletionPolicy:
                description: Whether deleting the resource keeps its messages, the default, or destroys them.
                enum:
                - Retain
                - Delete
                type: string
              errorDestination:
                description: >-
                  The address, on the same broker, for messages past the redelivery limit and for
                  redirected expired ones. An empty text means none, whatever the template says.
                maxLength: 255
                type: string
              expirationPolicy:
                description: >-
                  What happens to an expired message. The default is Redirect if there is an
                  `expiryDestination`, and otherwise Discard. Redirect needs that or an
                  `errorDestination`.
                enum:
                - Discard
                - Log
                - Redirect
                type: string
              expiryDestination:
                description: >-
                  The address, on the same broker, to which expired messages are redirected, by
                  default `errorDestination`. An empty text means that default, whatever the
                  template says.
                maxLength: 255
                type: string
              maximumMessageSize:
                description: A larger message is refused. The default, 2147483647, is also the most.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi
                  rule: "type(self) == int ? self >= -1 : self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')"
              messages:
                description: Limits on the messages stored.
                properties:
                  maximum:
                    description: >-
                      A send that would pass this is refused. The default, -1, is unlimited whatever
                      the template says; 0 admits nothing.
                    format: int64
                    minimum: -1
                    type: integer
                  pagingEnabled:
                    description: Whether bodies leave memory while this threshold is armed. Off by default.
                    type: boolean
                  thresholdHigh:
                    description: >-
                      Rising above this arms flow control and paging. -1 takes the template's value,
                      and is off without one.
                    format: int64
                    minimum: -1
                    type: integer
                  thresholdLow:
                    description: >-
                      Falling below this disarms them. -1 takes the template's value, and is off
                      without one.
                    format: int64
                    minimum: -1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: thresholdLow must be below thresholdHigh
                  rule: "!has(self.thresholdLow) || !has(self.thresholdHigh) || self.thresholdHigh < 0 || self.thresholdLow < self.thresholdHigh"
                - message: thresholdHigh must not be above maximum
                  rule: "!has(self.thresholdHigh) || !has(self.maximum) || self.maximum < 0 || self.thresholdHigh <= self.maximum"
                - message: thresholdLow must be below maximum
                  rule: "!has(self.thresholdLow) || !has(self.maximum) || self.maximum < 0 || self.thresholdLow < self.maximum"
              onDemand:
                description: >-
                  Bounds the addresses of `addressPattern` that are sent to. Without this field
                  there is no bound.
                properties:
                  idleTime:
                    description: >-
                      How long an address stays in use after its last message and its last client
                      have gone, by default 1h. A queue is then dropped. At least 1s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  maximum:
                    description: >-
                      The most addresses of the pattern that are in use at once on each member, by
                      default 1000. One more is refused.
                    format: int64
                    maximum: 50000
                    minimum: 1
                    type: integer
                type: object
              overrides:
                description: Values that replace the sender's.
                properties:
                  deliveryMode:
                    description: The delivery mode of every message.
                    enum:
                    - Persistent
                    - NonPersistent
                    type: string
                  priority:
                    description: The priority of every message.
                    format: int64
                    maximum: 9
                    minimum: 0
                    type: integer
                  timeToDeliver:
                    description: How long every message waits before it can be delivered.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  timeToLive:
                    description: How long every message lives. With 0s none expires.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                type: object
              paused:
                description: Stops parts of the traffic.
                properties:
                  consumption:
                    description: Stops delivery. Browsing still works.
                    type: boolean
                  insertion:
                    description: Refuses sends, and also hides what work in flight adds.
                    type: boolean
                  production:
                    description: Refuses sends.
                    type: boolean
                type: object
              quotaRef:
                description: A MessageQuota on the same broker that its messages count toward.
                properties:
                  name:
                    description: Its name, in this resource's namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              redelivery:
                description: What follows a failed delivery.
                properties:
                  delay:
                    description: The wait after a failed delivery, by default 0s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  limit:
                    description: >-
                      Redeliveries allowed, so N gives N + 1 deliveries. The default, -1, is
                      unlimited.
                    format: int64
                    maximum: 2147483647
                    minimum: -1
                    type: integer
                  maximumDelay:
                    description: >-
                      The wait at which `multiplier` stops lengthening it, by default 1h. A longer
                      `delay` is not shortened.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in ms, s, m or h, such as 10ms or 1m30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                  multiplier:
                    description: >-
                      Each further failure of a message makes its wait this many times longer, by
                      default 1.
                    format: double
                    maximum: 1000
                    minimum: 1
                    type: number
                  whenExhausted:
                    description: >-
                      What happens past the limit where there is no `errorDestination`, by default
                      Hold.
                    enum:
                    - Hold
                    - Discard
                    type: string
                type: object
              templateRef:
                description: A DestinationTemplate that gives the values omitted here.
                properties:
                  name:
                    description: Its name, in this resource's namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              whenFull:
                description: >-
                  What a send does that would pass the destination's own maximums or its quota.
                  By default it is refused. With DiscardOldest it is taken, and the oldest messages
                  that no consumer has are discarded and counted.
                enum:
                - Refuse
                - DiscardOldest
                type: string
            required:
            - brokerRef
            type: object
            x-kubernetes-validations:
            - message: address is immutable
              rule: "has(self.address) ? has(oldSelf.address) && self.address == oldSelf.address : !has(oldSelf.address)"
            - message: addressPattern is immutable
              rule: "has(self.addressPattern) ? has(oldSelf.addressPattern) && self.addressPattern == oldSelf.addressPattern : !has(oldSelf.addressPattern)"
            - message: onDemand needs addressPattern
              rule: has(self.addressPattern) || !has(self.onDemand)
            - message: address cannot be set together with addressPattern
              rule: "!has(self.addressPattern) || !has(self.address) || size(self.address) == 0"
            - message: aliases cannot be set together with addressPattern
              rule: "!has(self.addressPattern) || !has(self.aliases) || size(self.aliases) == 0"
          status:
            description: What the broker last reported. Figures are totals over its members.
            properties:
              address:
                description: The address or the pattern that it holds on the broker.
                type: string
              armed:
                description: Whether a threshold is armed.
                type: boolean
              bytes:
                description: Their size in bytes.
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
              consumers:
                description: Attached consumers.
                format: int64
                minimum: 0
                type: integer
              depth:
                description: Messages stored.
                format: int64
                minimum: 0
                type: integer
              effective:
                description: The settings in force, with the template's values and the defaults filled in.
                properties:
                  aliases:
                    items:
                      type: string
                    type: array
                  bytes:
                    properties:
                      maximum:
                        x-kubernetes-int-or-string: true
                      pagingEnabled:
                        type: boolean
                      thresholdHigh:
                        x-kubernetes-int-or-string: true
                      thresholdLow:
                        x-kubernetes-int-or-string: true
                    type: object
                  copyFrom:
                    items:
                      properties:
                        address:
                          maxLength: 263
                          minLength: 1
                          type: string
                        selector:
                          maxLength: 4096
                          type: string
                      required:
                      - address
                      type: object
                    type: array
                  deduplicationWindow:
                    maxLength: 32
                    type: string
                  deletionPolicy:
                    enum:
                    - Retain
                    - Delete
                    type: string
                  distributed:
                    type: boolean
                  errorDestination:
                    maxLength: 255
                    type: string
                  exclusive:
                    type: boolean
                  expirationPolicy:
                    enum:
                    - Discard
                    - Log
                    - Redirect
                    type: string
                  expiryDestination:
                    maxLength: 255
                    type: string
                  forwardDelay:
                    maxLength: 32
                    type: string
                  maximumMessageSize:
                    x-kubernetes-int-or-string: true
                  messages:
                    properties:
                      maximum:
                        format: int64
                        minimum: -1
                        type: integer
                      pagingEnabled:
                        type: boolean
                      thresholdHigh:
                        format: int64
                        minimum: -1
                        type: integer
                      thresholdLow:
                        format: int64
                        minimum: -1
                        type: integer
                    type: object
                  onDemand:
                    properties:
                      idleTime:
                        maxLength: 32
                        type: string
                      maximum:
                        format: int64
                        maximum: 50000
                        minimum: 1
                        type: integer
                    type: object
                  order:
                    enum:
                    - Priority
                    - Arrival
                    type: string
                  overrides:
                    properties:
                      deliveryMode:
                        enum:
                        - Persistent
                        - NonPersistent
                        type: string
                      priority:
                        format: int64
                        maximum: 9
                        minimum: 0
                        type: integer
                      timeToDeliver:
                        maxLength: 32
                        type: string
                      timeToLive:
                        maxLength: 32
                        type: string
                    type: object
                  paused:
                    properties:
                      consumption:
                        type: boolean
                      insertion:
                        type: boolean
                      production:
                        type: boolean
                    type: object
                  quotaRef:
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  redelivery:
                    properties:
                      delay:
                        maxLength: 32
                        type: string
                      limit:
                        format: int64
                        maximum: 2147483647
                        minimum: -1
                        type: integer
                      maximumDelay:
                        maxLength: 32
                        type: string
                      multiplier:
                        format: double
                        maximum: 1000
                        minimum: 1
                        type: number
                      whenExhausted:
                        enum:
                        - Hold
                        - Discard
                        type: string
                    type: object
                  whenFull:
                    enum:
                    - Refuse
                    - DiscardOldest
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              onDemand:
                description: >-
                  For a pattern with a bound, how many of its addresses are in use on the member
                  that has the most.
                format: int64
                minimum: 0
                type: integer
              pending:
                description: Messages that are stored but not available to a consumer now.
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
