// Yawol publishes a load balancer's address in its Service's status, on an in-memory server.
package main

import (
	"context"
	"log"
	"os"

	"github.com/svckit/svckit/examples/yawol/balancer"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	if err := balancer.Demo(context.Background(), os.Stdout, servicetest.NewServer(servicetest.Options{})); err != nil {
		log.Fatal(err)
	}
}
