package main

import (
	"bytes"
	"log"

	"github.com/Azure/go-amqp"
)

// echoLarge sends a message that has only a body, and receives it again.
func echoLarge(session *amqp.Session) {
	body := counting(700_000)
	check(must(session.NewSender(ctx, "orders", nil)).Send(ctx, amqp.NewMessage(body), nil))
	expect(must(session.NewReceiver(ctx, "orders", nil)), body)
}

// drainCredit drains a link several times, and shows after each that the link still delivers.
func drainCredit(session *amqp.Session) {
	sender := must(session.NewSender(ctx, "orders", nil))
	// go-amqp drains only a link whose credit the application manages.
	receiver := must(session.NewReceiver(ctx, "orders", &amqp.ReceiverOptions{Credit: -1}))
	for round := range byte(3) {
		check(receiver.DrainCredit(ctx, nil))
		check(sender.Send(ctx, amqp.NewMessage([]byte{round}), nil))
		check(receiver.IssueCredit(5))
		expect(receiver, []byte{round})
	}
}

func expect(receiver *amqp.Receiver, body []byte) {
	received := must(receiver.Receive(ctx, nil))
	if !bytes.Equal(received.GetData(), body) {
		log.Panicf("received another body, of %d bytes", len(received.GetData()))
	}
	check(receiver.AcceptMessage(ctx, received))
}
