// Endpoints gives an external database a Service, and mirrors that into another
// namespace, on an in-memory server.
package main

import (
	"context"
	"log"
	"os"

	"github.com/svckit/svckit/examples/endpoints/shop"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	server := servicetest.NewServer(servicetest.Options{})
	if err := shop.Demo(context.Background(), os.Stdout, shop.Cluster{Services: server}); err != nil {
		log.Fatal(err)
	}
}
