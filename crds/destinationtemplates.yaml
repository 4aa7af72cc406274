# Generated from operator/api by: WEIR_REGENERATE=1 cargo test -p weir-api
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: destinationtemplates.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: DestinationTemplate
    plural: destinationtemplates
    shortNames:
    - wdt
    singular: destinationtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.quotaRef.name
      name: Quota
      type: string
    - jsonPath: .spec.errorDestination
      name: Error Destination
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Settings that Queues and Topics of one namespace share. It belongs to no broker.
        properties:
          spec:
            default: {}
            description: >-
              Values for the Queues and Topics that name this template. They merge field by
              field, at every depth.
            properties:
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
              distributed:
                description: >-
                  Whether each member may keep a part of a queue, as by default. With false the
                  queue is whole on member 0, in one order, for clients on any member. `exclusive`
                  and `deduplicationWindow` keep it whole too.
                type: boolean
              errorDestination:
                description: >-
                  The address, on the same broker, for messages past the redelivery limit and for
                  redirected expired ones. An empty text means none, whatever the template says.
                maxLength: 255
                type: string
              exclusive:
                description: >-
                  Whether a queue delivers to one consumer only. The others stand by, and the one
                  that came next takes over when that one leaves. Off by default.
                type: boolean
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
              forwardDelay:
                description: >-
                  How long a queue's message waits on a member with no matching consumer before
                  it moves to one that has. The default is 1s. With `Never` it moves only when its
                  member drains.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Never, or a duration in ms, s, m or h, such as 10ms or 1m30s
                  rule: self == 'Never' || self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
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
              order:
                description: >-
                  Whether a queue delivers higher priorities first, the default, or strictly by
                  arrival.
                enum:
                - Priority
                - Arrival
                type: string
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
              whenFull:
                description: >-
                  What a send does that would pass the destination's own maximums or its quota.
                  By default it is refused. With DiscardOldest it is taken, and the oldest messages
                  that no consumer has are discarded and counted.
                enum:
                - Refuse
                - DiscardOldest
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
