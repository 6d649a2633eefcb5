// Flux makes the Services of the Flux Operator's MiniCluster, on an in-memory server.
package main

import (
	"context"
	"log"
	"os"

	"github.com/svckit/svckit/examples/flux/minicluster"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	if err := minicluster.Demo(context.Background(), os.Stdout, servicetest.NewServer(servicetest.Options{})); err != nil {
		log.Fatal(err)
	}
}
