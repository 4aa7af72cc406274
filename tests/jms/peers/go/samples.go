package main

import (
	"log"
	"math"
	"reflect"

	"github.com/Azure/go-amqp"
)

const text = "grüße 🦀"

var properties = map[string]any{
	"aBoolean": true,
	"aByte":    int8(math.MinInt8),
	"aShort":   int16(math.MinInt16),
	"anInt":    int32(math.MinInt32),
	"aLong":    int64(-(1 << 40)),
	"aFloat":   float32(1.5),
	"aDouble":  0.1,
	"aString":  text,
	"aNull":    nil,
}

// exchangeSamples checks JMS's samples from orders, and sends the same values to invoices.
func exchangeSamples(session *amqp.Session) {
	receiver := must(session.NewReceiver(ctx, "orders", nil))
	sender := must(session.NewSender(ctx, "invoices", nil))
	for _, kind := range []string{"text", "bytes", "large", "map", "stream", "object", "empty"} {
		expected, received := sample(kind), must(receiver.Receive(ctx, nil))
		if !reflect.DeepEqual(compared(received), compared(expected)) {
			log.Panicf("%s: received %.1000v", kind, compared(received))
		}
		check(receiver.AcceptMessage(ctx, received))
		check(sender.Send(ctx, expected, nil))
	}
}

func sample(kind string) *amqp.Message {
	message := &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 7},
		Properties: &amqp.MessageProperties{
			Subject:       &kind,
			GroupID:       &kind,
			GroupSequence: pointer(uint32(3)),
			CorrelationID: "request-1",
			ReplyTo:       pointer("replies"),
		},
		ApplicationProperties: properties,
	}
	entries, stream := map[string]any{"someBytes": counting(256)}, []any{}
	for _, name := range []string{"aBoolean", "aByte", "aShort", "anInt", "aLong", "aFloat", "aDouble", "aString"} {
		entries[name] = properties[name]
		stream = append(stream, properties[name])
	}
	// Without its annotation Qpid JMS shows a map or a list as an ObjectMessage.
	switch kind {
	case "text":
		message.Value = text
	case "bytes":
		message.Data = [][]byte{counting(256)}
	case "large":
		message.Data = [][]byte{counting(700_000)}
	case "map":
		message.Value = entries
		message.Annotations = amqp.Annotations{"x-opt-jms-msg-type": int8(2)}
	case "stream":
		message.Sequence = [][]any{append(stream, counting(256))}
		message.Annotations = amqp.Annotations{"x-opt-jms-msg-type": int8(4)}
	case "object":
		message.Data = [][]byte{[]byte("\xac\xed\x00\x05t\x00\x05hello")}
		message.Properties.ContentType = pointer("application/x-java-serialized-object")
	}
	return message
}

func compared(message *amqp.Message) []any {
	header, fields := message.Header, message.Properties
	return []any{
		header.Durable, header.Priority,
		fields.Subject, fields.GroupID, fields.GroupSequence, fields.CorrelationID, fields.ReplyTo,
		message.ApplicationProperties, message.Value, message.Data, message.Sequence,
	}
}

func counting(length int) []byte {
	bytes := make([]byte, length)
	for at := range bytes {
		bytes[at] = byte(at)
	}
	return bytes
}

func pointer[T any](value T) *T {
	return &value
}
