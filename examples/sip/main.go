// Sip deploys and tears down the Services of an Airship SIPCluster, on an in-memory server.
package main

import (
	"context"
	"log"
	"os"

	"github.com/svckit/svckit/examples/sip/infra"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	if err := infra.Demo(context.Background(), os.Stdout, servicetest.NewServer(servicetest.Options{})); err != nil {
		log.Fatal(err)
	}
}
