// go-amqp's half of the interoperation tests. It takes the name of a scenario and the broker's port.
package main

import (
	"context"
	"log"
	"os"

	"github.com/Azure/go-amqp"
)

var (
	ctx       = context.Background()
	scenarios = map[string]func(*amqp.Session){"samples": exchangeSamples, "large": echoLarge, "drain": drainCredit}
)

func main() {
	connection := must(amqp.Dial(ctx, "amqp://127.0.0.1:"+os.Args[2], nil))
	scenarios[os.Args[1]](must(connection.NewSession(ctx, nil)))
	check(connection.Close())
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
