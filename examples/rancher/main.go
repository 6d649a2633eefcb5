// Rancher takes over and keeps up a Rancher workload's Services, on an in-memory server.
package main

import (
	"context"
	"log"
	"os"

	"github.com/svckit/svckit/examples/rancher/workload"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	if err := workload.Demo(context.Background(), os.Stdout, servicetest.NewServer(servicetest.Options{})); err != nil {
		log.Fatal(err)
	}
}
